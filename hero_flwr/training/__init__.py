"""Local training and evaluation in plain PyTorch."""
