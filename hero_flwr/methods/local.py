"""Local-only training, a baseline in which each client trains alone.

It shows how much of another method's score is due to federation.

This file declares the method. Its halves are `strategies/local.py` and `clients/local.py`.
"""

from hero_flwr.methods.base import Assumptions, Method

METHOD = Method(
    name="local",
    description="Local-Only: each client trains alone, in the rounds that the trace gives it",
    strategy="hero_flwr.strategies.local:Local",
    client="hero_flwr.clients.local:LocalClient",
    graphs=["node", "molecule"],
    assumptions=Assumptions(personalization=True),
)
