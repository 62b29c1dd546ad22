# hero run portability-thucnews method.name=fedavg dataset.path=FOLDER
#
# The paper's table 20 has a score for this dataset, but names no method and no settings.
description: HERO-Portability, THUCNews's categories in five tasks
dataset:
  name: thucnews       # paper, table 10
stream:
  scenario: class-il   # paper, table 10
  tasks: 5             # our choice: two of the ten categories each
  clients: 20          # our choice: HERO-Core's (paper, table 15)
  participation: 0.25  # our choice: HERO-Core's (paper, table 15)
  rounds: 40           # our choice: HERO-Core's (paper, table 15)
  alpha: 100           # our choice: HERO-Core's easy setting (paper, table 1)
  rho: 0               # our choice: HERO-Core's easy setting (paper, table 1)
model:
  name: fasttext       # our choice: the smallest text model with a hidden layer
train:
  epochs: 5            # our choice: HERO-Core's (paper, table 15)
  batch_size: 64       # our choice: as in the core presets
  optimizer: adam      # our choice: rare characters get few gradients
  lr: 0.001            # our choice: Adam's usual rate
