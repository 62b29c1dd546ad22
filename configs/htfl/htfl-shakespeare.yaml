# hero run htfl-shakespeare method.name=fedproto dataset.path=FOLDER
#
# Table 7's column for this dataset. The folder is LEAF's output, and decides the roles; the paper has 118.
description: HtFLlib's table 7, Shakespeare with one client for each role
dataset:
  name: shakespeare   # paper, table 7
model:
  name: HtFE-txt-6    # paper, table 7; a group's features are 512 wide (section 3.1.2)
stream:
  scenario: static    # paper, section 2.3: one task
  partition: natural  # paper, section 3.2.2
  pooled: false       # PFLlib's generator keeps LEAF's split
  rounds: 100         # paper, section 4.3.1
train:
  epochs: 1           # paper, appendix A.1
  batch_size: 10      # paper, appendix A.1
  lr: 0.01            # paper, appendix A.1
  shuffle: false      # HtFLlib's code
  drop_last: true     # paper, appendix A.1: ⌊k/10⌋ steps
eval:
  every: 1            # HtFLlib's code
