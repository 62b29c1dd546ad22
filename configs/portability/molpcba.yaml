# HERO's case study on molecules. It runs at stream.tasks=5, 15 and 25.
description: OGB-MolPCBA as Domain-IL over 5 scaffold domains, with OGB's GIN; sized for a GPU
dataset:
  name: ogbg-molpcba
stream:
  scenario: domain-il
  tasks: 5  # G
  clients: 20  # K, C, R and E are HERO-Core's; the paper gives no others for this study
  participation: 0.25
  rounds: 40
  alpha: 1  # our choice
model:
  name: gin
train:
  epochs: 5
  batch_size: 32  # this and the optimizer are those of OGB's baseline
  optimizer: adam
  lr: 0.001
  weight_decay: 0
per_method:
  motion:
    method.server_lr: 5  # the number of participants, as in the preset tox21
