description: "Sweep: HtFLlib's table 5, communication and computation on CIFAR-100"
extends: htfl-table-1
sweep:
  preset: [htfl-cifar100-dirichlet]
