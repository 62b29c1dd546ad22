"""Local training and evaluation in plain PyTorch: what any method may use."""
