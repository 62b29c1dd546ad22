"""FedGH (Yi et al., 2023) trains one global head on the server, from the clients' mean features of each class.

Extractors stay private and may differ, and heads are never averaged.

This file declares the method. Its halves are `strategies/fedgh.py` and `clients/fedgh.py`.
"""

from hero_flwr.methods.base import Assumptions, Method
from hero_flwr.methods.families.prototype_settings import PrototypeTrainingSettings

METHOD = Method(
    name="fedgh",
    description="FedGH: the server trains one global head on the clients' class means",
    paper="Yi et al., 2023",
    strategy="hero_flwr.strategies.fedgh:FedGH",
    client="hero_flwr.clients.fedgh:FedGHClient",
    settings=PrototypeTrainingSettings,
    needs=["same_features", "same_head"],
    graphs=["node"],
    assumptions=Assumptions(personalization=True, server_information="each client's classes and mean features"),
    fidelity="adapted",
    differences="Class means cover every sample; HtFLlib drops the last short batch, which can lose a rare class. "
    "The server's loss covers the classes that some client has seen.",
)
