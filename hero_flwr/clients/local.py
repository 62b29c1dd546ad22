"""The client of the local-only baseline trains its own model with the cross-entropy, and sends nothing.

The server's half is in `strategies/local.py`.
"""

from hero_flwr.clients.base import Client
from hero_flwr.config import Settings


class LocalClient(Client[Settings]):
    """The default hooks do all of this."""
