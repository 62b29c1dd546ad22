description: "Sweep: hero-extended-pretrained with equal weighting"
extends: hero-extended-pretrained
per_method:
  fedavg: {method.weighting: equal}
  pilora: {method.weighting: equal}
  fedta: {method.weighting: equal}
