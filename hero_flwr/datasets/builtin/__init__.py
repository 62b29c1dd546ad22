"""Readers of public datasets. A module here that defines `READERS` is registered."""
