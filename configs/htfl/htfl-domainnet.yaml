# hero run htfl-domainnet method.name=fedproto dataset.path=FOLDER
#
# Figure 2. The folder has six clients, one for each domain.
description: HtFLlib's figure 2, DomainNet with feature shift, from a folder written by PFLlib's generator, with its clients as they are
dataset:
  name: pfllib        # our choice: the files that HtFLlib reads
model:
  name: HtFE-img-4    # paper, figure 2; a group's features are 512 wide (section 3.1.2)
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
