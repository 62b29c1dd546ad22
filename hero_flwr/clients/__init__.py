"""The client halves of the methods."""
