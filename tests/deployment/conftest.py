import os
import shutil
import subprocess

import pytest
from federation import ip


@pytest.fixture
def hosts():
    """Three network namespaces. Each site has one cable, to the server, and no route to anything else."""
    names = {host: f"hero{os.getpid()}-{host}" for host in ("server", "site-0", "site-1")}
    if (
        os.geteuid()
        or not shutil.which("ip")
        or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode
    ):
        pytest.skip("needs root and iproute2")
    try:
        for name in names.values():
            ip("netns", "add", name)
            ip("-n", name, "link", "set", "lo", "up")
        ip("-n", names["server"], "address", "add", "10.77.9.1/32", "dev", "lo")
        for number in range(2):
            server, site, cable = names["server"], names[f"site-{number}"], f"to{number}"
            ip("-n", server, "link", "add", cable, "type", "veth", "peer", "name", "eth0", "netns", site)
            for name, device, end in ((server, cable, 1), (site, "eth0", 2)):
                ip("-n", name, "address", "add", f"10.77.{number}.{end}/24", "dev", device)
                ip("-n", name, "link", "set", device, "up")
            ip("-n", site, "route", "add", "10.77.9.1/32", "via", f"10.77.{number}.1")
        yield names
    finally:
        for name in names.values():
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)
