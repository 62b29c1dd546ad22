method:
  auxiliary_dim: 16
