# hero run htfl-har method.name=fedproto dataset.path=FOLDER
#
# Table 10's column for this dataset. The folder has 30 clients, one for each subject. Add overrides for:
#   Table 11     model.name=HtFE-sen-2, HtFE-sen-3 or HtFE-sen-5
#   UCI's files  dataset.name=har, whose channels are not interleaved as in the paper's input
description: HtFLlib's tables 10 and 11, UCI HAR, from a folder written by PFLlib's generator, with its clients as they are
dataset:
  name: pfllib        # our choice: the files that HtFLlib reads
model:
  name: HtFE-sen-8    # paper, table 10; a group's features are 512 wide (section 3.1.2)
stream:
  scenario: static    # paper, section 2.3: one task
  partition: natural  # paper, section 4.4.1
  rounds: 500         # paper, section 4.4.1
train:
  epochs: 1           # paper, appendix A.1
  batch_size: 10      # paper, appendix A.1
  lr: 0.01            # paper, appendix A.1
  shuffle: false      # HtFLlib's code
  drop_last: true     # paper, appendix A.1: ⌊k/10⌋ steps
eval:
  every: 1            # HtFLlib's code
