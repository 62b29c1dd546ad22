# HERO-Core at a size for two cores. The sizes are our own choice.
description: HERO-Core on five tasks of Fashion-MNIST with a small BatchNorm CNN; the easy setting
dataset:
  name: fashion-mnist
stream:
  scenario: class-il
  tasks: 5
  clients: 20
  participation: 0.25
  rounds: 8
  alpha: 100
  rho: 0
  train_per_class: 1500
model:
  name: cnn-bn
train:
  epochs: 2
  batch_size: 32
