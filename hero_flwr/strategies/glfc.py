from hero_flwr.methods.glfc import GLFCSettings
from hero_flwr.models import Model
from hero_flwr.strategies.families.proxy import ProxyServer
from hero_flwr.training.data import Shard
from hero_flwr.training.evaluation import count_correct
from hero_flwr.training.losses import Columns


class GLFC(ProxyServer[GLFCSettings]):
    """The teacher is the aggregate that is most accurate on the rebuilt images."""

    def score(self, model: Model, monitor: Shard, columns: Columns) -> float:
        return 100 * count_correct(model, monitor, columns) / len(monitor)
