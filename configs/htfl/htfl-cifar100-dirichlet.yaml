# hero run htfl-cifar100-dirichlet method.name=fedproto
#
# Table 1's column for this dataset and setting, and the costs in table 5. Add overrides for the others:
#   Table 2   model.name=HtFE-img-2, HtFE-img-3, HtFE-img-4, HtFE-img-9, Res34-HtC-img-4,
#             HtFE-img-8-HtC-img-4 or HtM-img-10
#   Table 3   stream.alpha=0.01, 0.5 or 1
#   Table 4   stream.participation=0.5 with stream.clients=50, 100 or 200
#             stream.participation=0.1 with stream.clients=100
#   Figure 3  train.epochs, the paper's E
#   Figure 4  model.feature_dim, the paper's K
# The paper's ρ is stream.participation, not stream.rho.
description: HtFLlib's tables 1 to 5, CIFAR-100 with Dirichlet label skew
dataset:
  name: cifar100                # paper, table 1
model:
  name: HtFE-img-8              # paper, table 1; a group's features are 512 wide (section 3.1.2)
stream:
  scenario: static              # paper, section 2.3: one task
  partition: htfllib-dirichlet  # paper, section 3.1.1, with the size cap of PFLlib's generator
  alpha: 0.1                    # paper, section 3.1.1
  pooled: true                  # paper, appendix A.1: each client's share is cut 3:1
  clients: 20                   # paper, appendix A.1
  rounds: 1000                  # paper, appendix A.1
train:
  epochs: 1                     # paper, appendix A.1
  batch_size: 10                # paper, appendix A.1
  lr: 0.01                      # paper, appendix A.1
  shuffle: false                # HtFLlib's code
  drop_last: true               # paper, appendix A.1: ⌊k/10⌋ steps
eval:
  every: 1                      # HtFLlib's code
