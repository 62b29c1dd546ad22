description: "Sweep: hero-extended-personalized with equal weighting, except for FedAS's Fisher traces"
extends: hero-extended-personalized
per_method:
  fedavg: {method.weighting: equal}
  fedala: {method.weighting: equal}
  fedl2p: {method.weighting: equal}
