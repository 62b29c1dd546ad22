# hero sweep hero-molpcba --out runs/molpcba dataset.path=FOLDER
#
# 3 methods × 3 granularities × 5 seeds (paper, appendix I). The paper gives no training settings for this study.
description: "Sweep: HERO's Domain-IL study on OGB-MolPCBA, 45 jobs"
extends: molpcba
sweep:
  method: [fedavg, power, motion]
  stream.tasks: [5, 15, 25]  # the paper's G
  seed: [0, 1, 2, 3, 4]
