# hero run extended-cifar10 method.name=fedavg
#
# The paper lists this dataset, but gives no settings and no scores for it.
description: HERO-Extended, CIFAR-10 in five tasks; for a GPU
dataset:
  name: cifar10         # paper, table 10
stream:
  scenario: class-il    # paper, table 10
  tasks: 5              # our choice: two classes each
  clients: 20           # our choice: HERO-Core's (paper, table 15)
  participation: 0.25   # our choice: HERO-Core's (paper, table 15)
  rounds: 40            # our choice: HERO-Core's (paper, table 15)
  alpha: 100            # our choice: HERO-Core's easy setting (paper, table 1)
  rho: 0                # our choice: HERO-Core's easy setting (paper, table 1)
model:
  name: resnet18-cifar  # our choice: as in the core presets
train:
  epochs: 5             # our choice: HERO-Core's (paper, table 15)
  batch_size: 64        # our choice: as in the core presets
  augment: true         # our choice: as in the core presets
