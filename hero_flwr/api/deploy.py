"""`hero_flwr.deploy`: the functions behind `hero deploy`."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hero_flwr import files
from hero_flwr.api.arguments import Folder, file_errors, path, settings, starting_from
from hero_flwr.api.objects import Objects
from hero_flwr.api.result import Result
from hero_flwr.config.reading import Keys, Source
from hero_flwr.deployment import kits
from hero_flwr.deployment.processes import interruptible
from hero_flwr.errors import InputError, RunError

Note = Callable[[str], None]


@file_errors()
def init(out: Folder, *, server: str, sites: int | Sequence[str], shared_data: bool = False, days: int = 825) -> Path:
    """Write a kit for the server at `server` (host:port) and one for each site.

    With `shared_data` every site holds the same dataset and trains on its shard of the server's stream.
    The folder `ca.offline` beside the kits holds the certificate authority's key, which only `renew` needs.
    """
    kits.write_kits(path(out), server, sites, shared_data, days)
    return path(out)


@file_errors()
def server(kit: Folder, *, note: Note = print) -> None:
    """Run the server until interrupted."""
    from hero_flwr.deployment.server import serving

    opened = kits.ServerKit.read(path(kit))
    with interruptible(), serving(opened) as superlink:
        note(f"Serving {len(opened.members)} sites at {opened.settings.address}. The log is {superlink.log}.")
        while superlink.running():
            time.sleep(0.5)
        raise RunError(f"The SuperLink has ended. Start the server again. Its log ends:\n{superlink.last_words()}")


@file_errors()
def site(kit: Folder, *, wait: float = 300, note: Note = print, stock: bool = False) -> None:
    """Run a site until interrupted, or until the server has been out of reach for `wait` seconds.

    With `stock`, Flower's own SuperNode runs it. That is slower, and cannot refuse code.
    """
    from hero_flwr.deployment.supernode import keep_connected, read_kit

    folder = path(kit).absolute()
    opened = read_kit(folder)
    with interruptible(), files.lock(folder / "work" / "site.lock", f"The site of {folder} is already running."):
        keep_connected(folder, opened, wait, note, stock)


@file_errors()
def check(kit: Folder, config: Source = None, **overrides: Any) -> dict[str, str]:
    """Check a site's kit, its way to the server, its data and its model. Raises at the first problem.

    The data is read only if `config` or site.yaml names its reader.
    """
    from hero_flwr.deployment.supernode import check_server, read_kit

    folder, keys = path(kit).absolute(), _settings(config, overrides)[0]
    opened = read_kit(folder)
    found = {"kit": f"{opened.name}, client {opened.client}", "state": f"{opened.state} is writable"}
    answer = check_server(folder, opened)
    found["server"] = f"{opened.server} is trusted, knows this key, and has the same versions"
    if "dataset.name" in keys or "name" in opened.dataset:
        from hero_flwr.deployment.dry_run import describe_site

        return found | describe_site(opened, keys, own_data=answer["data"] == "own")
    location = opened.dataset.get("path")
    if (location and not Path(location).exists()) or (not location and answer["data"] == "own"):
        raise InputError(f"There is no data at {location}. Set dataset.path in {folder / 'site.yaml'}.")
    return found | {"data": "not read; add the experiment's config to check it and the model"}


@file_errors()
def submit(
    kit: Folder,
    config: Source = None,
    *,
    out: Folder,
    detach: bool = False,
    progress: bool = False,
    fresh: bool = False,
    start_from: Folder | None = None,
    **overrides: Any,
) -> Result | None:
    """On the server's machine: start or resume a run in `out`, and unless `detach` is set, wait for it.

    `fresh` sets aside a run that is there, and starts again. `start_from` is a finished run of this federation,
    whose server and site state the new one takes over.
    """
    from hero_flwr.deployment import submission

    opened = kits.ServerKit.read(path(kit))
    experiment = submission.experiment_for(opened, *_settings(config, overrides), None if fresh else path(out))
    experiment = starting_from(experiment, start_from)
    if not submission.submit(opened, experiment, path(out), fresh, print if progress else lambda text: None):
        return Result(path(out))
    return None if detach else follow(kit, progress=progress)


@file_errors()
def follow(kit: Folder, *, progress: bool = False) -> Result:
    """Wait for the run that was submitted last. Raises if it fails."""
    from hero_flwr.api.progress import runtime
    from hero_flwr.deployment import submission

    with runtime("deployed", progress) as watcher:
        return Result(submission.follow(kits.ServerKit.read(path(kit)), watcher))


@file_errors()
def stop(kit: Folder) -> Path:
    """End the server's run, and return its folder. Submitting it again resumes it."""
    from hero_flwr.deployment import submission

    return submission.stop(kits.ServerKit.read(path(kit)))


@file_errors()
def local(
    config: Source = None,
    *,
    out: Folder,
    progress: bool = False,
    fresh: bool = False,
    start_from: Folder | None = None,
    **overrides: Any,
) -> Result:
    """Like `run`, but over a real SuperLink and a site's process for each client, all on this machine."""
    from hero_flwr.engine.experiment import prepare

    experiment = starting_from(prepare(*_settings(config, overrides), None if fresh else path(out)), start_from)

    from hero_flwr.api.progress import runtime
    from hero_flwr.deployment.local import run

    with interruptible(), runtime(path(out).name, progress) as watcher:
        run(experiment, path(out), watcher, fresh)
    return Result(path(out))


@file_errors()
def status(kit: Folder) -> dict[str, Any]:
    """On the server's machine: whether it runs, its last run with its round, and each site's last contact."""
    from hero_flwr.deployment.status import server_status

    return server_status(kits.ServerKit.read(path(kit)))


@file_errors()
def privacy(kit: Folder) -> dict[str, Any]:
    """At a site: the `epsilon` that all its `runs` have spent, with its `delta`, `unit` and `ceiling`.

    `uncounted_runs` had no differential privacy, and lie outside it.
    """
    from hero_flwr.engine.client.site_file import read_site_file
    from hero_flwr.engine.client.site_privacy import spent_so_far

    return spent_so_far(path(kit), read_site_file(path(kit) / "site.yaml").allow)


@file_errors()
def approve(kit: Folder, digest: str | None = None) -> list[dict[str, Any]]:
    """At a site: allow the outside code with that digest. Returns the code that it has refused and not yet approved."""
    from hero_flwr.deployment import approval

    if digest is not None:
        approval.approve(path(kit), digest)
    return approval.waiting(path(kit))


@file_errors()
def key(kit: Folder, *, replace: bool = False) -> Path:
    """At a site: make its own private key in the folder `kit`. Returns the public half, for the server's operator."""
    from hero_flwr.deployment import membership

    return membership.make_key(path(kit), replace)


@file_errors()
def add_site(kit: Folder, name: str, *, out: Folder, public_key: Folder | None = None) -> Path:
    """Admit a further site to the server of `kit`, and write its kit in `out`. With `public_key`, that has no key."""
    from hero_flwr.deployment import membership

    membership.add_site(path(kit), name, path(out), None if public_key is None else path(public_key))
    return path(out)


@file_errors()
def revoke(kit: Folder, name: str) -> None:
    """Bar a site from the server of `kit`, at once if that is running. New runs go on without the site."""
    from hero_flwr.deployment import membership

    membership.revoke(path(kit), name)


@file_errors()
def renew(
    kit: Folder,
    *,
    authority: Folder | None = None,
    new_authority: Folder | None = None,
    days: int = 825,
    site: str | None = None,
    public_key: Folder | None = None,
) -> None:
    """Give the server a new certificate, or admit a `site` with a new `public_key` in place of its old one.

    `authority` is the folder with the authority's key. If that is lost, `new_authority` names a folder for a new one,
    and every site needs the new ca.crt.
    """
    from hero_flwr.deployment import membership

    if site and public_key and not (authority or new_authority):
        return membership.replace_key(path(kit), site, path(public_key))
    if site or public_key or bool(authority) == bool(new_authority):
        raise InputError(
            "Give one of --authority (the folder ca.offline), --new-authority (if that is lost or was never kept), "
            "or --site with --public-key."
        )
    membership.renew_certificate(path(kit), path(authority or new_authority or ""), days, is_new=bool(new_authority))


def _settings(config: Source, overrides: dict[str, Any]) -> tuple[Keys, Path | None]:
    objects = Objects(config, overrides)
    objects.refuse_in_a_deployment()
    return settings(objects.config, objects.overrides)
