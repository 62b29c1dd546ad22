# The paper names no backbone or optimiser. The rate is left to each method.
description: HERO-Core on CIFAR-100 at the paper's size, in the easy setting; for a GPU
dataset:
  name: cifar100
stream:
  scenario: class-il
  tasks: 10            # paper
  clients: 20          # paper
  participation: 0.25  # paper
  rounds: 40           # paper
  alpha: 100
  rho: 0
model:
  name: resnet18-cifar # our choice
train:
  epochs: 5            # paper
  batch_size: 64       # our choice: a mean shard has 250 samples
  augment: true        # our choice
