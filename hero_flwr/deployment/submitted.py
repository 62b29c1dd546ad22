"""The ServerApp of a submitted run. It reports through status.json, since Flower passes on no exit status."""

import os
import time
from pathlib import Path
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid

from hero_flwr import files
from hero_flwr.deployment.wire import COUNTER_SECONDS, WireLog
from hero_flwr.engine.backends.flower_apps import server_app
from hero_flwr.engine.common.failures import explain
from hero_flwr.engine.server.link import Runtime


def _main(grid: Grid, context: Context) -> None:
    from hero_flwr.deployment.kits import ServerKit
    from hero_flwr.engine.common.folder import locked

    folder, kit = Path(str(context.run_config["out"])), ServerKit.read(Path(os.environ["HERO_SERVER_KIT"]))
    status: dict[str, Any] = {"run": str(context.run_id), "state": "running", "notes": [], "progress": None}

    def publish(**changes: Any) -> None:
        status.update(changes)
        files.write_json(folder / "status.json", status)

    with locked(folder, patience=10):
        wire = WireLog(kit.work, folder)  # before the slow imports, so that it is there when sites first speak

        def progress(*values: Any) -> None:
            wire.write()
            publish(progress=values)

        try:
            publish()
            from hero_flwr.engine import runner
            from hero_flwr.engine.common.job import Job
            from hero_flwr.engine.server import rounds

            job = Job.read(folder)
            runtime = Runtime(
                kit.settings.sites,
                poll=0.2,
                progress=progress,
                note=lambda text: publish(notes=[*status["notes"], text]),
            )
            try:
                rounds.serve(grid, job, runtime)
                time.sleep(3 * COUNTER_SECONDS)
            finally:
                wire.write()
            runner.conclude(job)
        except Exception as error:
            publish(state="failed", error=explain(error), exit_status=getattr(error, "exit_status", 1))
            raise
        publish(state="done")


server = server_app(_main)
