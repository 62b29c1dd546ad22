# hero run htfl-ag-news-dirichlet method.name=fedproto
#
# Table 7's column for this dataset and setting. Add overrides for the others:
#   Table 8  model.name=HtFE-txt-2 or HtFE-txt-4
#   Table 9  model.name=HtFE-txt-5-1, HtFE-txt-5-2 or HtFE-txt-5-3
description: HtFLlib's tables 7 to 9, AG News with Dirichlet label skew
dataset:
  name: ag-news                 # paper, table 7
model:
  name: HtFE-txt-6              # paper, table 7; a group's features are 512 wide (section 3.1.2)
stream:
  scenario: static              # paper, section 2.3: one task
  partition: htfllib-dirichlet  # paper, section 3.1.1, with the size cap of PFLlib's generator
  alpha: 0.1                    # paper, section 3.1.1
  pooled: true                  # paper, appendix A.1: each client's share is cut 3:1
  clients: 20                   # paper, appendix A.1
  rounds: 100                   # paper, section 4.3.1
train:
  epochs: 1                     # paper, appendix A.1
  batch_size: 10                # paper, appendix A.1
  lr: 0.01                      # paper, appendix A.1
  shuffle: false                # HtFLlib's code
  drop_last: true               # paper, appendix A.1: ⌊k/10⌋ steps
eval:
  every: 1                      # HtFLlib's code
