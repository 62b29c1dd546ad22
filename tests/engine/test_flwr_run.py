"""`flwr run .` on a SuperLink in simulation mode."""

import os
import re
import runpy
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import QUICK, ROOT, hero, outcome, pairs, wait_until

import hero_flwr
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


def flwr_run(app, home, *options):
    """What `flwr run` printed, on a SuperLink of its own."""
    port, confined = free_port(), offline.local_ray_environment(home)
    (home / "config.toml").write_text(f'[superlink.test]\naddress = "127.0.0.1:{port}"\ninsecure = true\n')
    command = [Path(sysconfig.get_path("scripts")) / "flwr", "run", ".", "test", "--stream", *options]
    superlink = Program(
        "flower-superlink", ["--simulation", "--insecure", "--host", "127.0.0.1", "--port", port], home, confined
    )
    try:
        wait_until(lambda: is_open(port))
        environment = os.environ | confined | {"FLWR_HOME": str(home)}
        done = subprocess.run(command, cwd=app, env=environment, capture_output=True, text=True, timeout=600)
    finally:
        superlink.stop()
    assert "Report: " in done.stdout, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.before_release
def test_flwr_run_in_the_checkout_gives_the_same_run(run, tmp_path):
    settings = " ".join(pairs({key: value for key, value in QUICK.items() if key != "stream.clients"}))
    flwr_run(
        ROOT,
        tmp_path,
        *("--federation-config", "num-supernodes=4 client-resources-num-cpus=1 init-args-num-cpus=1"),
        *("--run-config", f"config='demo' overrides='{settings} method.name=fd' out='{tmp_path / 'flwr-run'}'"),
    )
    assert outcome(tmp_path / "flwr-run") == outcome(run(method="fd").folder)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_new_app_runs_under_flwr_run_as_it_is_and_passes_its_own_test(tmp_path):
    app = tmp_path / "My_Method 2"
    hero("new", app)
    folder = Path(re.search(r"Report: (.*)/report.html", flwr_run(app, tmp_path))[1])
    expected = hero_flwr.run(next(app.glob("*/experiment.yaml")), engine="inprocess", out=tmp_path / "run")
    assert outcome(folder) == outcome(expected.folder)
    runpy.run_path(app / "tests/test_method.py")["test_it_meets_the_contract"]()
    with pytest.raises(hero_flwr.InputError, match="already holds other files"):
        hero_flwr.new(app)
