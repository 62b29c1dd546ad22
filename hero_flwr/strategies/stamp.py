"""The server of STAMP (Nguyen, Nguyen and Pham, 2025) matches the clients' updates, as in `strategies/fedomg.py`.

The client's half is in `clients/stamp.py`.
"""

from hero_flwr.methods.stamp import StampSettings
from hero_flwr.strategies.fedomg import FedOMG


class Stamp(FedOMG[StampSettings]):
    """STAMP's spatial matching is FedOMG's server step."""
