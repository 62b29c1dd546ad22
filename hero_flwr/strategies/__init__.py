"""The server halves of the methods."""
