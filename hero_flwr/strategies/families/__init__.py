"""The base classes and checks that the server halves of several methods share."""
