"""The ServerApp of a submitted run. It reports through status.json, since Flower passes on no exit status."""

import os
import time
from pathlib import Path
from typing import Any, cast

from flwr.app import Context, RecordDict
from flwr.serverapp import Grid

from hero_flwr import files
from hero_flwr.deployment.wire import COUNTER_SECONDS, NEWS, WireLog
from hero_flwr.engine.backends.flower_apps import server_app
from hero_flwr.engine.common.failures import explain
from hero_flwr.engine.server.link import Runtime


def _main(grid: Grid, context: Context) -> None:
    from hero_flwr.deployment.kits import ServerKit
    from hero_flwr.deployment.site_grid import SiteGrid
    from hero_flwr.engine.common import ledger
    from hero_flwr.engine.common.folder import locked
    from hero_flwr.engine.common.job import Job, members

    folder, kit = Path(str(context.run_config["out"])), ServerKit.read(Path(os.environ["HERO_SERVER_KIT"]))
    status: dict[str, Any] = {"run": str(context.run_id), "state": "running", "notes": [], "progress": None}
    names = kit.names_by_key()

    def publish(**changes: Any) -> None:
        status.update(changes)
        files.write_json(folder / "status.json", status)

    with locked(folder, patience=10):
        record = files.read(folder / "run.json")
        numbers = members(record, files.read(folder / "config.yaml")["stream"]["clients"])
        wire = WireLog(kit.work, folder, numbers)  # before the slow imports, so that it is there when sites first speak

        def pushed() -> None:
            with (kit.work / NEWS).open("ab") as news:
                news.write(b".")

        def received(key: bytes, request: RecordDict, reply: RecordDict) -> None:
            if key not in names:  # a site that was added, or got a new key, while the run went on
                names.update(ServerKit.read(kit.folder).names_by_key())
            ledger.enter(folder / ledger.FILE, record["id"], names.get(key, ""), request, reply)

        def progress(*values: Any) -> None:
            wire.write()
            publish(progress=values)

        try:
            publish()
            from hero_flwr.engine import runner
            from hero_flwr.engine.server import rounds

            job = Job.read(folder)
            runtime = Runtime(
                [kit.settings.sites[number] for number in numbers],
                poll=0.01,
                progress=progress,
                note=lambda text: publish(notes=[*status["notes"], text]),
            )
            with runner.tracking(job.folder):
                try:
                    runtime = runner.with_trackers(job, runtime)
                    rounds.serve(cast(Grid, SiteGrid(grid, pushed, received)), job, runtime)
                    time.sleep(3 * COUNTER_SECONDS)
                finally:
                    wire.write()
                runner.conclude(job)
        except Exception as error:
            publish(state="failed", error=explain(error), exit_status=getattr(error, "exit_status", 1))
            raise
        publish(state="done")


server = server_app(_main)
