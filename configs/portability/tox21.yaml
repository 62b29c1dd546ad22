# The case study on molecules at a size for two cores. The sizes are our own choice.
description: OGB's Tox21 as Domain-IL over 5 scaffold domains, with a small GIN; set dataset.path
dataset:
  name: ogbg-moltox21
stream:
  scenario: domain-il
  tasks: 5  # G
  clients: 4
  rounds: 6
  alpha: 10
model:
  name: gin-small
train:
  epochs: 1
  batch_size: 32
  optimizer: adam
  lr: 0.001
  weight_decay: 0
per_method:
  motion:
    method.server_lr: 4  # chosen on the validation split, with seed 100, from 1 and 4, the number of participants
