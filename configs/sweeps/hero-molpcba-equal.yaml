description: "Sweep: hero-molpcba with equal weighting"
extends: hero-molpcba
per_method:
  fedavg: {method.weighting: equal}
  power: {method.weighting: equal}
  motion: {method.weighting: equal}
