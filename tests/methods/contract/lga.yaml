method:
  prototype_steps: 2
  inversion_steps: 1
  iterates: 1
train:
  batch_size: 16
