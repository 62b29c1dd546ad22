import os
import shutil
import subprocess

import pytest
from federation import namespaces


@pytest.fixture
def hosts():
    if (
        os.geteuid()
        or not shutil.which("ip")
        or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode
    ):
        pytest.skip("needs root and iproute2")
    with namespaces() as names:
        yield names
