"""Readers of a user's own tables, image folders and arrays. A module here that defines `READERS` is registered."""
