# hero run htfl-flowers102-pathological method.name=fedproto dataset.path=FOLDER
#
# Table 1's column for this dataset and setting. The folder decides the partition, so generate it for
# 20 clients (paper, appendix A.1) with 10 classes each (PFLlib's generator).
description: HtFLlib's table 1, Flowers102 with pathological label skew, from a folder written by PFLlib's generator, with its clients as they are
dataset:
  name: pfllib        # our choice: the files that HtFLlib reads
model:
  name: HtFE-img-8    # paper, table 1; a group's features are 512 wide (section 3.1.2)
stream:
  scenario: static    # paper, section 2.3: one task
  partition: natural  # our choice: keep the folder's clients and their splits
  rounds: 1000        # paper, appendix A.1
train:
  epochs: 1           # paper, appendix A.1
  batch_size: 10      # paper, appendix A.1
  lr: 0.01            # paper, appendix A.1
  shuffle: false      # HtFLlib's code
  drop_last: true     # paper, appendix A.1: ⌊k/10⌋ steps
eval:
  every: 1            # HtFLlib's code
