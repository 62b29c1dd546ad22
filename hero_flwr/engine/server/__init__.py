"""What the server runs: the round loop, its messages and their checks, the meter, and the journal."""
