method:
  warmup_rounds: 1
train:
  batch_size: 8
