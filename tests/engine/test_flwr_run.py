"""`flwr run .` on a SuperLink in simulation mode."""

import os
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import QUICK, ROOT, outcome, pairs, wait_until

from hero_flwr import offline
from hero_flwr.deployment.processes import Program, free_port

AS_FLOWER = """
import os, sys, ray
sys.argv[0] = "/bin/flwr-simulation"
import hero_flwr.engine.apps
bootstrap = open(os.path.expanduser("~/ray_bootstrap_config.yaml")).read()
print(bootstrap.strip(), ray._private.ray_constants.ENABLE_RAY_CLUSTER)
"""


def test_importing_the_apps_confines_the_ray_that_flower_will_start(tmp_path):
    bare = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {"HOME": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", AS_FLOWER], env=bare, text=True) == "{} False\n"
    assert not list(tmp_path.iterdir())


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.slow
def test_flwr_run_gives_the_same_run(run, tmp_path):
    port, confined = free_port(), offline.local_ray_environment(tmp_path)
    (tmp_path / "config.toml").write_text(f'[superlink.test]\naddress = "127.0.0.1:{port}"\ninsecure = true\n')
    settings = " ".join(pairs({key: value for key, value in QUICK.items() if key != "stream.clients"}))
    command = [
        *(Path(sysconfig.get_path("scripts")) / "flwr", "run", ".", "test", "--stream"),
        *("--federation-config", "num-supernodes=4 client-resources-num-cpus=1 init-args-num-cpus=1"),
        *("--run-config", f"config='demo' overrides='{settings} method.name=fd' out='{tmp_path / 'flwr-run'}'"),
    ]
    superlink = Program(
        "flower-superlink", ["--simulation", "--insecure", "--host", "127.0.0.1", "--port", port], tmp_path, confined
    )
    try:
        wait_until(lambda: is_open(port))
        environment = os.environ | confined | {"FLWR_HOME": str(tmp_path)}
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=600)
    finally:
        superlink.stop()
    assert "Report: " in done.stdout, done.stdout + done.stderr
    assert outcome(tmp_path / "flwr-run") == outcome(run(method="fd").folder)
