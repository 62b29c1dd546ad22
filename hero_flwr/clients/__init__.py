"""The client's half of each method, in a file of the method's name.

Every client extends `Client` in `base.py`, and what several share is in `families/`. A client sees only its shard,
which is its training data for the current task, its own saved state, and what the server sends.
"""
