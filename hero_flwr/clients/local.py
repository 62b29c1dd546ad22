from hero_flwr.clients.base import Client
from hero_flwr.config import Settings


class LocalClient(Client[Settings]):
    """Trains its own model with cross-entropy, and sends nothing."""
