# hero run extended-mnist method.name=fedavg
#
# The paper lists this dataset, but gives no settings and no scores for it.
description: HERO-Extended, MNIST's digits in five tasks
dataset:
  name: mnist          # paper, table 10
stream:
  scenario: class-il   # paper, table 10
  tasks: 5             # our choice: two classes each
  clients: 20          # our choice: HERO-Core's (paper, table 15)
  participation: 0.25  # our choice: HERO-Core's (paper, table 15)
  rounds: 40           # our choice: HERO-Core's (paper, table 15)
  alpha: 100           # our choice: HERO-Core's easy setting (paper, table 1)
  rho: 0               # our choice: HERO-Core's easy setting (paper, table 1)
model:
  name: cnn-bn         # our choice: small, and with the BatchNorm that some methods need
train:
  epochs: 5            # our choice: HERO-Core's (paper, table 15)
  batch_size: 64       # our choice: as in the core presets
