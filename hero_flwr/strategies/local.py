"""The server of the local-only baseline tells each participant to train, and sends and keeps nothing.

The client's half is in `clients/local.py`.
"""

from hero_flwr.config import Settings
from hero_flwr.strategies.base import Strategy


class Local(Strategy[Settings]):
    """The default hooks do all of this."""
