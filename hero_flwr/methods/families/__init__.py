"""The settings and the mathematics that several methods share. Nothing here imports a single method but FedAvg.

Declarations import the `*_settings.py` files and `global_pull.py`, so those need no torch.
"""
