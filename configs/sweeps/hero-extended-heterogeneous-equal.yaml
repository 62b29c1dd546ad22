description: "Sweep: hero-extended-heterogeneous with equal weighting, and the official form of FedWeIT"
extends: hero-extended-heterogeneous
per_method:
  fedavg: {method.weighting: equal}
  replay: {method.weighting: equal}
  fedweit: {method.weighting: equal, method.gate: constant, method.retroactive: false}
  affcl: {method.weighting: equal, method.replay_clip: 10}  # under SGD, it may diverge without the clip
