# HERO names no settings for Cora. The backbone, rounds, epochs and optimizer are POWER's.
description: Cora as node-level Class-IL, with tasks of 3, 2 and 2 classes and a GAT
dataset:
  name: cora
stream:
  scenario: class-il
  tasks: 3
  clients: 3
  rounds: 10
  alpha: 1
model:
  name: gat
train:
  epochs: 3
  batch_size: 4096  # a client's whole graph in each step
  optimizer: adam
  lr: 0.01
  weight_decay: 0.0005
per_method:  # β and η were chosen on the validation split, with seed 100
  power:
    method.beta: 0.5  # from 0.01, 0.1 and 0.5; at the default, 0.01, a new task is not learned in 30 steps
  motion:
    method.server_lr: 3  # from 1 and 3, the number of participants
    train.lr: 0.005  # MOTION's own optimizer
    train.weight_decay: 0.0004
