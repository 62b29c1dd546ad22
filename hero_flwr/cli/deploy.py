"""`hero deploy ...`"""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from hero_flwr.api import deploy
from hero_flwr.cli.shared import (
    Arguments,
    AsJson,
    Fresh,
    SavedStream,
    StartFrom,
    interrupted,
    print_results,
    print_table,
    split,
)
from hero_flwr.deployment import credentials
from hero_flwr.deployment.kits import AUTHORITY

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Run on real machines, over Flower's SuperLink.")
ServerKit = Annotated[Path, typer.Argument(help="The server's kit.")]
SiteKit = Annotated[Path, typer.Argument(help="The site's kit.")]
RunFolder = Annotated[Path, typer.Option(help="The run folder.")]
SiteName = Annotated[str, typer.Argument(help="The site's name.")]
PublicKey = Annotated[Path | None, typer.Option(help="The node.pub that `hero deploy key` made at the site.")]
_DETACHED = "No longer following. The run goes on: see it with `hero deploy follow`, end it with `hero deploy stop`."


def _note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@app.command()
def init(
    out: Annotated[Path, typer.Option(help="The folder for the kits.")],
    server: Annotated[str, typer.Option(help="Where sites reach the server, as host:port.")],
    sites: Annotated[str, typer.Option(help="Names separated by commas, or a number.")],
    shared_data: Annotated[
        bool, typer.Option("--shared-data", help="Sites hold one dataset and train on shards of it.")
    ] = False,
    days: Annotated[int, typer.Option(help="How long the certificates last.")] = 825,
) -> None:
    """Write a kit for the server and one for each site."""
    names = int(sites) if sites.isdecimal() else sites.split(",")
    folder = deploy.init(out, server=server, sites=names, shared_data=shared_data, days=days)
    print(f"Kits: {folder.absolute()}\nEach holds a private key. Move each to its own machine, and keep no copy.")
    print(f"Store {folder / AUTHORITY} offline. Only `hero deploy renew` needs it.")


@app.command()
def server(kit: ServerKit) -> None:
    """Run the server until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        deploy.server(kit, note=_note)


@app.command()
def site(
    kit: SiteKit,
    wait: Annotated[float, typer.Option(min=1, help="Seconds to wait for an absent server.")] = 300,
    stock: Annotated[bool, typer.Option("--stock", help="Use Flower's own SuperNode, which is slower.")] = False,
) -> None:
    """Run a site until Ctrl-C. It reconnects when the server restarts."""
    with suppress(KeyboardInterrupt):
        deploy.site(kit, wait=wait, note=_note, stock=stock)


@app.command()
def check(kit: SiteKit, arguments: Arguments = None) -> None:
    """Check a site: its kit, the way to the server and, given the experiment, its data and model."""
    config, keys = split(arguments)
    print_table(["Check", "Found"], deploy.check(kit, config, **keys).items())


@app.command()
def submit(
    kit: ServerKit,
    out: RunFolder,
    arguments: Arguments = None,
    stream: SavedStream = None,
    detach: Annotated[bool, typer.Option("--detach", help="Return once the run has been submitted.")] = False,
    fresh: Fresh = False,
    start_from: StartFrom = None,
) -> None:
    """On the server's machine: start or resume a run, follow it, and print its results."""
    config, keys = split(arguments)
    with interrupted(_DETACHED):
        result = deploy.submit(
            kit,
            config,
            out=out,
            detach=detach,
            progress=True,
            fresh=fresh,
            start_from=start_from,
            stream=stream,
            **keys,
        )
    if result is None:
        print(f"Submitted. Follow it with: hero deploy follow {kit}")
    else:
        print_results([result.summary], result.report)


@app.command()
def follow(kit: ServerKit) -> None:
    """Follow the run that was submitted last, and print its results. Exits as the run does."""
    with interrupted(_DETACHED):
        result = deploy.follow(kit, progress=True)
    print_results([result.summary], result.report)


@app.command()
def stop(kit: ServerKit) -> None:
    """End the server's run. Submitting it again resumes it."""
    print(f"Stopped the run in {deploy.stop(kit)}.")


@app.command()
def local(
    out: RunFolder,
    arguments: Arguments = None,
    stream: SavedStream = None,
    fresh: Fresh = False,
    start_from: StartFrom = None,
) -> None:
    """A whole deployment on this machine, with one site for each client."""
    config, keys = split(arguments)
    with interrupted():
        result = deploy.local(config, out=out, progress=True, fresh=fresh, start_from=start_from, stream=stream, **keys)
    print_results([result.summary], result.report)


@app.command()
def status(kit: ServerKit, as_json: AsJson = False) -> None:
    """On the server's machine: show the last run, its round, and when each site was last heard from."""
    found = deploy.status(kit)
    if as_json:
        return print(json.dumps(found, indent=2))
    print(f"The server is {'running' if found['running'] else 'not running'} at {found['address']}.")
    print(f"Its certificate ends on {found['certificate_ends'][:10]}.")
    if run := found["run"]:
        rounds = f", after round {run['round']} of {run['rounds']}" if run["rounds"] else ""
        state = "has failed" if run["state"] == "failed" else f"is {run['state']}"
        print(f"The run in {run['folder']} {state}{rounds}.", *filter(None, [run["error"]]), sep="\n")
    rows = [[site[key] or "never" for key in ("name", "state", "last_contact", "key")] for site in found["sites"]]
    print_table(["Site", "State", "Last contact", "Key"], rows)


@app.command()
def privacy(kit: SiteKit, as_json: AsJson = False) -> None:
    """At a site: show the ε that all its runs have spent."""
    found = deploy.privacy(kit)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    ceiling = f"Its ceiling is {found['ceiling']:g}." if found["ceiling"] else "It has no ceiling."
    print(f"The site has spent ε = {found['epsilon']:.3g} for a {found['unit']}, at δ = {found['delta']:g}. {ceiling}")
    print(f"Runs that are counted: {found['runs']}. Runs without differential privacy: {found['uncounted_runs']}.")


@app.command()
def approve(
    kit: SiteKit,
    digest: Annotated[str | None, typer.Argument(help="The code's digest, as the refusal gave it.")] = None,
) -> None:
    """At a site: allow outside code. Without a digest, list the code that waits for review."""
    waiting = deploy.approve(kit, digest)
    if waiting:
        if digest:
            print(f"{digest} is approved. This code has another digest, and still waits:")
        rows = ([code["digest"], ", ".join(code["names"]), code["folder"]] for code in waiting)
        print_table(["Digest", "Names", "Files to review"], rows)
    elif digest:
        print("Approved. The server can submit its run again.")
    else:
        print("No code waits for approval.")


@app.command()
def key(
    kit: Annotated[Path, typer.Argument(help="The site's kit, or the folder that will hold it.")],
    replace: Annotated[bool, typer.Option("--replace", help="Replace the key that the kit has.")] = False,
) -> None:
    """At a site: make its own key, which never leaves it."""
    public = deploy.key(kit, replace=replace)
    print(f"Send {public} to the server's operator. Its fingerprint is {credentials.fingerprint(public.read_bytes())}.")


@app.command()
def add_site(
    kit: ServerKit,
    name: SiteName,
    out: Annotated[Path, typer.Option(help="The folder for the new site's kit.")],
    public_key: PublicKey = None,
) -> None:
    """Admit a further site, and write its kit. The other kits stay as they are."""
    folder = deploy.add_site(kit, name, out=out, public_key=public_key)
    step = "Copy its files to the site's folder, beside node.key" if public_key else "Move it there, and keep no copy"
    print(f"The kit of {name}: {folder.absolute()}\n{step}.")


@app.command()
def revoke(kit: ServerKit, name: SiteName) -> None:
    """Bar a site from the server, at once."""
    deploy.revoke(kit, name)
    print(f"{name} is revoked.")


@app.command()
def renew(
    kit: ServerKit,
    authority: Annotated[Path | None, typer.Option(help="The folder ca.offline, which `init` wrote.")] = None,
    new_authority: Annotated[Path | None, typer.Option(help="A folder for a new authority, if that is lost.")] = None,
    days: Annotated[int, typer.Option(help="How long the certificate lasts.")] = 825,
    site: Annotated[str | None, typer.Option(help="Renew this site's key instead.")] = None,
    public_key: PublicKey = None,
) -> None:
    """Renew the server's certificate, or admit a site with a new key."""
    deploy.renew(kit, authority=authority, new_authority=new_authority, days=days, site=site, public_key=public_key)
    if new_authority:
        print(f"Copy {new_authority / 'ca.crt'} into every site's kit, and then store {new_authority} offline.")
    print(f"{site} now connects with the new key alone." if site else "The certificate is renewed. Start the server.")
