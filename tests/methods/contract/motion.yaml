dataset.name: ../../fixtures/graph_parts.py:DIGITS
model.name: ../../fixtures/graph_parts.py:NeighbourMean
method.reservoir: 4
method.server_lr: 4
train.replay: 24
