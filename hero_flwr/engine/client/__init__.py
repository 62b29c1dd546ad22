"""What a client's process runs: its site, with data, state and scoring."""
