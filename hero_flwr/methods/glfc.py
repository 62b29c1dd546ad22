"""GLFC (Dong et al., 2022) compensates for forgetting both on the clients and on the server.

Clients replay exemplars, weight their samples so that old and new classes learn at one pace, and distil an old global
model. A proxy server picks that teacher by scoring each round's aggregate on images that it rebuilds from gradients.

This file declares the method. Its halves are `strategies/glfc.py` and `clients/glfc.py`.
"""

from hero_flwr.config import setting
from hero_flwr.methods.base import REPLAY_BUDGET, Assumptions, Method
from hero_flwr.methods.families.proxy_settings import CODE, ProxySettings


class GLFCSettings(ProxySettings):
    mix: float = setting(0.5, "a in (1 − a)·L_GC + a·L_RD, once there is a teacher.", source=CODE, ge=0, le=1)


DEFAULTS = {
    "train.lr": 2.0,
    "train.batch_size": 128,
    "train.weight_decay": 1e-5,
    "train.schedule": "step",
    "train.replay": REPLAY_BUDGET,
}

METHOD = Method(
    name="glfc",
    description="GLFC: replay with balanced gradients, and a teacher chosen on images rebuilt from clients' gradients",
    paper="Dong et al., 2022",
    strategy="hero_flwr.strategies.glfc:GLFC",
    client="hero_flwr.clients.glfc:GLFCClient",
    settings=GLFCSettings,
    defaults=DEFAULTS,
    scored="global",
    needs=["same_model", "images"],
    assumptions=Assumptions(replay=True, server_information="each client's classes, and a rebuilt image of each"),
    fidelity="adapted",
    differences="The stage marks a new task; the entropy test is only logged. Old and new classes follow the client's "
    "own order, and the teacher covers only old classes that it was trained on. The monitor set grows within a stage, "
    "by one image a class unless method.per_class is raised, and its best score is reset between stages. Images over "
    "32 pixels a side are averaged down for the encoder. The memory is the shared budget, and holds no sample twice. "
    "A decay of the rate lasts to the stage's end.",
)
