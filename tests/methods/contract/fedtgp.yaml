method:
  server_epochs: 10
