description: "Sweep: hero-small with equal weighting"
extends: hero-small
per_method:
  fedavg: {method.weighting: equal}
  fedproto: {method.weighting: equal}
