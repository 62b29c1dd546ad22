"""The declaration of each method: its settings, its assumptions and what it needs of the data and the models.

A method is `<name>.py`, or a folder `<name>/` if it has mathematics of its own. In a folder, `__init__.py` is the
declaration and the other files hold the mathematics. A declaration registers itself by defining `METHOD`, and imports
no torch, so that listing methods is quick. What several methods share is in `families/`.

The server's half of a method is `strategies/<name>.py`, and the client's half is `clients/<name>.py`.
"""

from hero_flwr.methods.base import Assumptions, Method, PrivacyBounds, method_for, methods

__all__ = ["Assumptions", "Method", "PrivacyBounds", "method_for", "methods"]
