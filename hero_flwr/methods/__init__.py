"""What each method is: settings, assumptions and needs. A module here that defines `METHOD` is registered.

The two halves are in `strategies` and `clients`, in files of the same name.
"""

from hero_flwr.methods.base import Assumptions, Method, method_for, methods

__all__ = ["Assumptions", "Method", "method_for", "methods"]
