# hero sweep hero-core --out runs/core paths.cifar100=FOLDER paths.core-tinyimagenet=FOLDER
#
# 2 datasets × 10 methods × 9 cells × 5 seeds (paper, appendix I). Narrow it with overrides:
#   Table 1   preset=core-cifar100 'sweep.setting=[easy,mild,joint-hard]'
#   One seed  seed=0
description: "Sweep: HERO-Core's full grid of 900 jobs"
keep_state: false  # scores and logs stay; 900 sets of final models would take hundreds of GB
sweep:
  preset: [core-cifar100, core-tinyimagenet]
  method: [local, fedavg, glfc, lga, target, mfcl, lander, refed_plus, tagfed, fedcbdr]
  stream.alpha: [100, 10, 0.1]
  stream.rho: [0, 0.5, 1]
  seed: [0, 1, 2, 3, 4]  # the paper gives their number, not their values
