"""The server of GLFC (Dong et al., 2022) scores each round's aggregate by its accuracy on rebuilt images.

The most accurate aggregate of a stage is the next stage's teacher. The proxy server that rebuilds the images from the
clients' gradients is in `strategies/families/proxy.py`.

The client's half is in `clients/glfc.py`.
"""

from hero_flwr.methods.glfc import GLFCSettings
from hero_flwr.models import Model
from hero_flwr.strategies.families.proxy import ProxyServer
from hero_flwr.training.data import Shard
from hero_flwr.training.evaluation import count_correct
from hero_flwr.training.losses import Columns


class GLFC(ProxyServer[GLFCSettings]):
    def score(self, model: Model, monitor: Shard, columns: Columns) -> float:
        return 100 * count_correct(model, monitor, columns) / len(monitor)
