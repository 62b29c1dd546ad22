# hero run portability-domainnet method.name=fedavg dataset.path=FOLDER
#
# The paper's table 20 has a score for this dataset, but names no method and no settings.
description: HERO-Portability, DomainNet's six styles in turn; for a GPU
dataset:
  name: domainnet       # paper, table 10
  size: 64              # our choice: TinyImageNet's
stream:
  scenario: domain-il   # paper, table 10
  tasks: 6              # paper, appendix C.2: one for each domain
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
