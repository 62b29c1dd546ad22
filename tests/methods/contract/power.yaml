dataset.name: ../../fixtures/graph_parts.py:DIGITS
model.name: ../../fixtures/graph_parts.py:NeighbourMean
