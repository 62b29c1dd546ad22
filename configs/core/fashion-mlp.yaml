# HERO's protocol at a size that takes seconds. The settings are our own choice.
# HERO's anchors: easy is alpha 100, rho 0; mild 10, 0.5; alpha-hard 0.1, 0; rho-hard 100, 1; joint-hard 0.1, 1.
description: Five tasks of Fashion-MNIST on 20 clients with an MLP; HERO's easy setting
dataset:
  name: fashion-mnist
stream:
  scenario: class-il
  tasks: 5
  clients: 20
  participation: 0.25
  rounds: 10
  alpha: 100
  rho: 0
  train_per_class: 2000
model:
  name: mlp
train:
  epochs: 2
  batch_size: 32
