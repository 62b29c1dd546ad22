"""A real deployment for tests. Server and sites are started with the commands in their kits' compose files."""

import contextlib
import os
import signal
import subprocess

import psutil
import yaml
from support import HERO, survivors, wait_until

import hero_flwr
from hero_flwr.deployment.processes import free_port


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


@contextlib.contextmanager
def namespaces():
    """Three network namespaces. Each site has one cable, to the server, and no route to anything else."""
    names = {host: f"hero{os.getpid()}-{host}" for host in ("server", "site-0", "site-1")}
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


class Federation:
    def __init__(self, folder, sites, host="127.0.0.1", shared_data=False, prefix=lambda name: []):
        self.folder, self.prefix, self.port, self.processes = folder, prefix, free_port(), {}
        hero_flwr.deploy.init(folder, server=f"{host}:{self.port}", sites=sites, shared_data=shared_data)

    def start(self, name, *options):
        (service,) = yaml.safe_load((self.folder / name / "compose.yaml").read_text())["services"].values()
        command = [word.replace("/kit", str(self.folder / name)) for word in service["command"]] + list(options)
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen([*self.prefix(name), *HERO, *command], stdout=log, stderr=log)
        if name == "server":
            wait_until((self.folder / "server/work/superlink.json").exists, self.processes[name])

    def await_sites(self):
        def connected():
            sites = hero_flwr.deploy.status(self.folder / "server")["sites"]
            return {site["name"] for site in sites if site["state"] == "connected"}

        wait_until(lambda: connected() >= self.processes.keys() - {"server"})

    def stop(self, name, how=signal.SIGTERM):
        process = self.processes.pop(name)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        assert process.wait(60) == (0 if how == signal.SIGTERM else -how), (self.folder / f"{name}.log").read_text()
        assert not survivors(family)
        if name == "server":
            (self.folder / "server/work/superlink.json").unlink(missing_ok=True)

    def submit(self, *arguments):
        command = [*self.prefix("server"), *HERO, "deploy", "submit", self.folder / "server", *arguments]
        return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def finish(self, submitted, status=0):
        """What a submit printed, once it has exited with `status`."""
        printed = submitted.communicate(timeout=600)[0]
        assert submitted.returncode == status, printed
        return printed

    def edit_site(self, name, **changes):
        path = self.folder / name / "site.yaml"
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            process.wait(60)
