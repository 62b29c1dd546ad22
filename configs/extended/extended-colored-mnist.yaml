# hero run extended-colored-mnist method.name=fedavg
#
# The paper lists this dataset, but gives no settings and no scores for it.
description: HERO-Extended, MNIST in six colours in turn
dataset:
  name: colored-mnist                               # paper, table 10
  colors: [red, lime, blue, yellow, magenta, cyan]  # our choice
stream:
  scenario: domain-il                               # paper, table 10
  tasks: 6                                          # paper, appendix C.2: one for each domain
  clients: 20                                       # our choice: HERO-Core's (paper, table 15)
  participation: 0.25                               # our choice: HERO-Core's (paper, table 15)
  rounds: 40                                        # our choice: HERO-Core's (paper, table 15)
  alpha: 100                                        # our choice: HERO-Core's easy setting (paper, table 1)
  rho: 0                                            # our choice: HERO-Core's easy setting (paper, table 1)
model:
  name: cnn-bn                                      # our choice: small, and with the BatchNorm that some methods need
train:
  epochs: 5                                         # our choice: HERO-Core's (paper, table 15)
  batch_size: 64                                    # our choice: as in the core presets
