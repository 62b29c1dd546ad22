"""The `hero` command: thin commands over the Python API."""
