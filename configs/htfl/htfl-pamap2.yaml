# hero run htfl-pamap2 method.name=fedproto dataset.path=PAMAP2_Dataset.zip
#
# Table 10's column for this dataset. For a folder written by PFLlib's generator, add
# dataset.name=pfllib stream.pooled=false.
description: HtFLlib's table 10, PAMAP2 with one client for each of 9 subjects
dataset:
  name: pamap2        # paper, table 10
model:
  name: HtFE-sen-8    # paper, table 10; a group's features are 512 wide (section 3.1.2)
stream:
  scenario: static    # paper, section 2.3: one task
  partition: natural  # paper, section 4.4.1
  pooled: true        # paper, appendix A.1: each client's share is cut 3:1
  rounds: 500         # paper, section 4.4.1
train:
  epochs: 1           # paper, appendix A.1
  batch_size: 10      # paper, appendix A.1
  lr: 0.01            # paper, appendix A.1
  shuffle: false      # HtFLlib's code
  drop_last: true     # paper, appendix A.1: ⌊k/10⌋ steps
eval:
  every: 1            # HtFLlib's code
