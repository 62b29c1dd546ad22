# hero run htfl-ag-news-pathological method.name=fedproto
#
# Table 7's column for this dataset and setting.
description: HtFLlib's table 7, AG News with pathological label skew
dataset:
  name: ag-news            # paper, table 7
model:
  name: HtFE-txt-6         # paper, table 7; a group's features are 512 wide (section 3.1.2)
stream:
  scenario: static         # paper, section 2.3: one task
  partition: pathological  # paper, section 3.1.1
  classes_per_client: 2    # our choice: neither the paper nor the generator gives one
  balanced: false          # our choice, after PFLlib's example; the paper names no mode
  pooled: true             # paper, appendix A.1: each client's share is cut 3:1
  clients: 20              # paper, appendix A.1
  rounds: 100              # paper, section 4.3.1
train:
  epochs: 1                # paper, appendix A.1
  batch_size: 10           # paper, appendix A.1
  lr: 0.01                 # paper, appendix A.1
  shuffle: false           # HtFLlib's code
  drop_last: true          # paper, appendix A.1: ⌊k/10⌋ steps
eval:
  every: 1                 # HtFLlib's code
