description: "Sweep: hero-extended-domain with equal weighting"
extends: hero-extended-domain
per_method:
  fedavg: {method.weighting: equal}
  feddbe: {method.weighting: equal}
  fedomg: {method.weighting: equal}
