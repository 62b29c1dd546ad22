method:
  hidden_dim: 32
  server_steps: 10
