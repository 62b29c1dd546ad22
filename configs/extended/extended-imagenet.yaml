# hero run extended-imagenet method.name=fedavg dataset.path=FOLDER
#
# The paper lists this dataset, but gives no settings and no scores for it.
# The decoded images take 15.2 GiB in the cache.
description: HERO-Extended, ImageNet-1K at 64×64 in 20 tasks; for a GPU
dataset:
  name: imagenet        # paper, table 10
  size: 64              # our choice: TinyImageNet's
stream:
  scenario: class-il    # paper, table 10
  tasks: 20             # our choice: table 10 says only "long-horizon"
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
