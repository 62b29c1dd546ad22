# hero run htfl-cifar100-pathological method.name=fedproto
#
# Table 1's column for this dataset and setting.
description: HtFLlib's table 1, CIFAR-100 with pathological label skew
dataset:
  name: cifar100           # paper, table 1
model:
  name: HtFE-img-8         # paper, table 1; a group's features are 512 wide (section 3.1.2)
stream:
  scenario: static         # paper, section 2.3: one task
  partition: pathological  # paper, section 3.1.1
  classes_per_client: 10   # PFLlib's generator
  balanced: false          # our choice, after PFLlib's example; the paper names no mode
  pooled: true             # paper, appendix A.1: each client's share is cut 3:1
  clients: 20              # paper, appendix A.1
  rounds: 1000             # paper, appendix A.1
train:
  epochs: 1                # paper, appendix A.1
  batch_size: 10           # paper, appendix A.1
  lr: 0.01                 # paper, appendix A.1
  shuffle: false           # HtFLlib's code
  drop_last: true          # paper, appendix A.1: ⌊k/10⌋ steps
eval:
  every: 1                 # HtFLlib's code
