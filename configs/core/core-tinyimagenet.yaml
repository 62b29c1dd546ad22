description: HERO-Core on TinyImageNet at the paper's size, in the easy setting; for a GPU
extends: core-cifar100
dataset:
  name: tinyimagenet
per_method:
  # One budget for the replay methods: FedCBDR's 2,000 samples a task, for 10 tasks and 20 clients.
  replay: {train.replay: 1000}
  glfc: {train.replay: 1000}
  lga: {train.replay: 1000}
  refed_plus: {train.replay: 1000}
  fedcbdr: {train.replay: 1000}
