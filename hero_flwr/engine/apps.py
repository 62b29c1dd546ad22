"""The entry points that `flwr run` finds as `server` and `client`."""

from flwr.app import Context
from flwr.serverapp import Grid

from hero_flwr import offline
from hero_flwr.engine.backends.flower_apps import client_app, run_folder, server_app


def _from_run_config(grid: Grid, context: Context) -> None:
    from hero_flwr.engine.flwr_run import run_on_grid

    run_on_grid(grid, context.run_config, run_folder(context))


offline.confine_flower_simulation()
server = server_app(_from_run_config)
client = client_app()
