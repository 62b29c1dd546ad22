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
per_method:
  # The replay methods share one budget. Rates were chosen on a validation split (see each method's page);
  # unless marked, the other keys only cut the cost.
  replay: {train.replay: 100}
  refed_plus: {train.replay: 100}
  fedcbdr: {train.replay: 100}
  glfc: {train.replay: 100, train.lr: 0.5, method.inversion_steps: 10, method.iterates: 2, method.per_class: 2}
  lga: {train.replay: 100, train.lr: 0.2, method.inversion_steps: 10, method.iterates: 2, method.per_class: 2}
  tagfed: {method.server_width: 32, method.server_epochs: 3}
  target:
    method: {generator_width: 8, synthesis_batch: 64, synthesis_rounds: 16, warmup: 12, student_steps: 20}
  mfcl:
    method: {generator_width: 8, synthesis_batch: 64, noise_dim: 100, synthetic_batch: 32}
  lander:
    method:
      anchors: sentence-transformers/all-MiniLM-L6-v2  # needs the extra `pretrained`
      pool_scale: learned  # not in the official code; it and w_pre were chosen on a validation split
      w_pre: 4
      generator_width: 8
      noise_dim: 64
      synthesis_batch: 64
      synthesis_rounds: 16
      synthesis_steps: 10
      warmup: 3
      student_steps: 20
