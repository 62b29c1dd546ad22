"""A whole deployment on one machine: real processes, TLS and keys, in kits that last for one run."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hero_flwr.deployment import submission, supernode
from hero_flwr.deployment.kits import ServerKit, write_kits
from hero_flwr.deployment.processes import Program, free_port
from hero_flwr.deployment.server import serving
from hero_flwr.engine import runner
from hero_flwr.engine.backends.limits import usable_memory
from hero_flwr.engine.common.devices import dealt_gpu, require_device
from hero_flwr.engine.experiment import Experiment
from hero_flwr.engine.server.link import Runtime
from hero_flwr.errors import InputError, RunError

SITE_BYTES = 400 << 20
"""A site's process with torch, less the pages that sites share."""


def run(experiment: Experiment, folder: Path, runtime: Runtime, fresh: bool = False) -> None:
    """The sites keep their state in the run folder, as in a simulation, so resume and export work alike."""
    clients, memory = experiment.config.stream.clients or 1, usable_memory().total
    if clients * SITE_BYTES > memory:
        raise InputError(
            f"{clients} sites need about {clients * SITE_BYTES >> 30} GiB, and this process may use "
            f"{memory >> 30} GiB. Set stream.clients to {memory // SITE_BYTES} or fewer, or use `hero run`."
        )
    require_device(experiment.config.engine)
    folder = folder.absolute()
    with runner.opened(experiment, folder, fresh, runtime.note) as job:
        if runner.is_finished(job):
            return runner.conclude(job)
    with tempfile.TemporaryDirectory(prefix="hero-kits-", ignore_cleanup_errors=True) as scratch:
        kits, data = Path(scratch), experiment.config.dataset.path
        write_kits(
            kits,
            f"127.0.0.1:{free_port()}",
            clients,
            shared_data=True,
            days=365,
            state=str(folder / "state"),
            path=data,
            code="any",
            error_text=True,
        )
        kit, nodes = ServerKit.read(kits), {}
        runtime.note(f"Starting a SuperLink and {clients} sites.")
        with serving(kit) as superlink:
            try:
                for number, name in enumerate(kit.settings.sites):
                    site, gpu = supernode.read_kit(kits / name), dealt_gpu(experiment.config.engine, number)
                    nodes[name] = supernode.start_node(kits / name, site, patience=120, variables=gpu)
                submission.submit(kit, experiment, folder)
                submission.follow(kit, runtime, lambda: _require_running({"the SuperLink": superlink, **nodes}))
            finally:
                with ThreadPoolExecutor(clients) as pool:
                    list(pool.map(Program.stop, nodes.values()))


def _require_running(programs: dict[str, Program]) -> None:
    for name, program in programs.items():
        if not program.running():
            raise RunError(
                f"The process of {name} has ended. Its log ends:\n{program.last_words()}\n{submission.RESUME}"
            )
