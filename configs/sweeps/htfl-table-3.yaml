description: "Sweep: HtFLlib's table 3, CIFAR-100 with four degrees of label skew"
extends: htfl-table-5
sweep:
  stream.alpha: [0.01, 0.1, 0.5, 1]
