"""The base classes that the client halves of several methods share."""
