"""The methods as Flower's own objects: a ServerApp and a ClientApp, a Strategy, and a NumPyClient.

Each function takes a config and overrides as `hero_flwr.run` does.
"""

from collections.abc import Sequence
from typing import Any

from flwr.app import Context
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import Strategy

from hero_flwr import offline
from hero_flwr.api.arguments import Folder
from hero_flwr.config.reading import Source
from hero_flwr.flower_api.apps import make_client_app, make_server_app
from hero_flwr.flower_api.numpy_client import WeightsClient
from hero_flwr.flower_api.setup import Setup
from hero_flwr.flower_api.strategy import WholeMethod

__all__ = ["apps", "client", "strategy"]


def apps(
    config: Source = None, mods: Sequence[Any] = (), *, out: Folder | None = None, fresh: bool = False, **overrides: Any
) -> tuple[ServerApp, ClientApp]:
    """Two apps that give the scores of `hero run`, under `run_simulation` or `flwr run`.

    The ClientApp also answers Flower's stock strategies, if the method exchanges only weights. `mods` are Flower's
    client mods. Both apps need the run folder `out`, so the nodes must share a file system with the server.
    """
    offline.confine_flower_simulation()
    setup = Setup.of(config, overrides | ({"mods": list(mods)} if mods else {}), out, fresh)
    return make_server_app(setup), make_client_app(setup)


def strategy(config: Source = None, *, out: Folder | None = None, fresh: bool = False, **overrides: Any) -> Strategy:
    """A Strategy whose `start(grid)` runs the whole method, and returns Flower's `Result`.

    The grid's nodes must run the ClientApp that `apps` makes from the same arguments.
    """
    return WholeMethod(Setup.of(config, overrides, out, fresh))


def client(config: Source = None, *, client: int, context: Context | None = None, **overrides: Any) -> NumPyClient:
    """The stream's client of this number, for a method that exchanges only weights.

    Give Flower's `context` if the client is built anew for each message, as a `client_fn` does. Its count of rounds
    and its replay memory are then kept there.
    """
    return WeightsClient(Setup.of(config, overrides, None, False), client, context)
