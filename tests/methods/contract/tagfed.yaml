method.server_width: 4
method.server_epochs: 1
train.batch_size: 16
