description: "Sweep: hero-extended-online with equal weighting"
extends: hero-extended-online
per_method:
  fedavg: {method.weighting: equal}
  replay: {method.weighting: equal}
  ofcl: {method.weighting: equal}
