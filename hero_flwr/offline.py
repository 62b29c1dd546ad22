"""The switches that keep Flower, Ray and ogb from contacting outside addresses."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

SWITCHES = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


class _NoVersionCheck:
    """ogb asks the package index for its newest version on import, and has no switch.

    It does so only if it can import `outdated`, so this hook hides that package from ogb, and from nobody else.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "ogb.version":
            sys.modules.pop("outdated", None)
        elif name == "outdated" and "ogb.version" in sys.modules and not hasattr(sys.modules["ogb.version"], "check"):
            raise ModuleNotFoundError("ogb's version check is off", name=name)


def is_offline() -> bool:
    """Whether `HERO_OFFLINE` forbids even the downloads and uploads that a run asks for."""
    return os.environ.get("HERO_OFFLINE", "0") not in ("", "0")


def silence() -> None:
    """Turn telemetry off in this process and in every process that it starts."""
    os.environ.update(SWITCHES)
    if _NoVersionCheck not in sys.meta_path:
        sys.meta_path.insert(0, _NoVersionCheck)
    # Flower reads its switch once, on import, which may have come before ours.
    for name, module in list(sys.modules.items()):
        if name.startswith("flwr.") and name.endswith(".telemetry"):
            vars(module)["FLWR_TELEMETRY_ENABLED"] = "0"


def confine_flower_simulation() -> None:
    """Under `flwr run` it is Flower that starts Ray, in a process of its own, just after importing the apps."""
    if Path(sys.argv[0]).name != "flwr-simulation" or "RAY_ADDRESS" in os.environ:
        return
    scratch = Path(tempfile.mkdtemp(prefix="hero"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    os.environ.update(local_ray_environment(scratch), XDG_CACHE_HOME=cache)
    if constants := sys.modules.get("ray._private.ray_constants"):
        vars(constants)["ENABLE_RAY_CLUSTER"] = False


def local_ray_environment(scratch: Path) -> dict[str, str]:
    """Variables for the processes of a Ray that serves this machine alone.

    Even with usage statistics off, Ray asks the cloud metadata addresses who hosts it unless it finds
    `~/ray_bootstrap_config.yaml`. So its processes get `scratch` as their home, with that file in it.
    """
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {**SWITCHES, "HOME": str(scratch), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
