# hero run htfl-continual method.name=fedproto
#
# No published figure matches this preset. Vary one cause at a time:
#   Models       model.name=cnn, HtFE-img-2 or HtFE-img-8
#   Label skew   stream.alpha=0.1 or 100
#   Task orders  stream.rho=0 or 1
#   Memory       train.replay=0
description: Beyond HtFLlib's paper, mixed models on a Class-IL stream of CIFAR-100 with label skew, mixed task orders and replay
dataset:
  name: cifar100        # our choice: the paper's main dataset
model:
  name: HtFE-img-4      # our choice: four families, at less cost than HtFE-img-8
stream:
  scenario: class-il    # our choice
  partition: dirichlet  # our choice: it gives every client samples of every task
  tasks: 10             # our choice: ten classes each
  clients: 20           # paper, appendix A.1
  alpha: 1.0            # our choice
  rho: 0.5              # our choice
  rounds: 20            # our choice
train:
  epochs: 1             # paper, appendix A.1
  batch_size: 10        # paper, appendix A.1
  lr: 0.01              # paper, appendix A.1
  shuffle: true         # our choice: it mixes the memory into the task's batches
  drop_last: false      # our choice: shards are small
  replay: 200           # our choice: two samples a class by the last task
eval:
  every: 0              # our choice: score at the end of each stage
