# hero run htfl-black-box-kvasir method.name=fd dataset.path=FOLDER
#
# Table 6's column for this dataset, whose rows are method.name=fml and method.name=fd. Read the scores of
# the split `global`: round 0 is the row "Pre-trained". method.name=local shows what training alone would add.
# Generate the folder for 20 clients (paper, appendix A.1) with Dirichlet shares at α=0.1 (section 3.1.1).
description: HtFLlib's table 6, pretrained models on KVASIR, from a folder written by PFLlib's generator, with its clients as they are
dataset:
  name: pfllib          # our choice: the files that HtFLlib reads
model:
  name: HtFE-img-8      # paper, table 6; a group's features are 512 wide (section 3.1.2)
stream:
  scenario: static      # paper, section 2.3: one task
  partition: natural    # our choice: keep the folder's clients and their splits
  rounds: 1000          # paper, appendix A.1
train:
  epochs: 1             # paper, appendix A.1
  batch_size: 10        # paper, appendix A.1
  lr: 0.01              # paper, appendix A.1
  shuffle: false        # HtFLlib's code
  drop_last: true       # paper, appendix A.1: ⌊k/10⌋ steps
  pretrain_epochs: 100  # our choice: section 4.2.3 trains to convergence and gives no rule
eval:
  every: 1              # HtFLlib's code
  global_test: true     # paper, section 4.2.3; that it joins all clients' test parts is our choice
