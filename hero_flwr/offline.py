"""The switches that keep Flower and Ray from contacting outside addresses."""

import os
import sys
from pathlib import Path

SWITCHES = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def silence() -> None:
    """Turn telemetry off in this process and in every process that it starts."""
    os.environ.update(SWITCHES)
    # Flower reads its switch once, on import, which may have come before ours.
    for name, module in list(sys.modules.items()):
        if name.startswith("flwr.") and name.endswith(".telemetry"):
            vars(module)["FLWR_TELEMETRY_ENABLED"] = "0"


def local_ray_environment(scratch: Path) -> dict[str, str]:
    """Variables for the processes of a Ray that serves this machine alone.

    Even with usage statistics off, Ray asks the cloud metadata addresses who hosts it unless it finds
    `~/ray_bootstrap_config.yaml`. So its processes get `scratch` as their home, with that file in it.
    """
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {**SWITCHES, "HOME": str(scratch), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
