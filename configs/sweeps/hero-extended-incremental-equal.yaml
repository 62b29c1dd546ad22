description: "Sweep: hero-extended-incremental with equal weighting"
extends: hero-extended-incremental
per_method:
  fedavg: {method.weighting: equal}
  fedcil: {method.weighting: equal}
  fot: {method.weighting: equal}
