# LGA keeps the rate of core-cpu, which was chosen for method.groups=disjoint.
description: "Sweep: hero-core-cpu with equal weighting, and the official losses of LGA and FedCBDR"
extends: hero-core-cpu
per_method:
  fedavg: {method.weighting: equal}
  glfc: {method.weighting: equal}
  lga: {method.weighting: equal, method.groups: cumulative}
  target: {method.weighting: equal}
  mfcl: {method.weighting: equal}
  lander: {method.weighting: equal}
  refed_plus: {method.weighting: equal}
  fedcbdr:  # the official code's loss, constants and optimizer
    method: {weighting: equal, loss: code, tau_old: 0.5, tau_new: 0.5, weight_old: 5, weight_new: 1}
    train: {lr: 0.04, momentum: 0.9, weight_decay: 5e-4, schedule: cosine}
  replay: {method.weighting: equal}
  joint: {method.weighting: equal}
