"""`hero deploy ...`"""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from hero_flwr.api import deploy
from hero_flwr.cli.shared import Arguments, Fresh, SavedStream, interrupted, print_results, print_table, split

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Run on real machines, over a SuperLink and SuperNodes."
)
ServerKit = Annotated[Path, typer.Argument(help="The server's kit.")]
SiteKit = Annotated[Path, typer.Argument(help="The site's kit.")]
RunFolder = Annotated[Path, typer.Option(help="The run folder.")]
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


@app.command()
def server(kit: ServerKit) -> None:
    """Run the server until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        deploy.server(kit, note=_note)


@app.command()
def site(
    kit: SiteKit, wait: Annotated[float, typer.Option(min=1, help="Seconds to wait for an absent server.")] = 300
) -> None:
    """Run a site until Ctrl-C. It reconnects when the server restarts."""
    with suppress(KeyboardInterrupt):
        deploy.site(kit, wait=wait, note=_note)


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
) -> None:
    """On the server's machine: start or resume a run, follow it, and print its results."""
    config, keys = split(arguments)
    with interrupted(_DETACHED):
        result = deploy.submit(kit, config, out=out, detach=detach, progress=True, fresh=fresh, stream=stream, **keys)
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
def local(out: RunFolder, arguments: Arguments = None, stream: SavedStream = None, fresh: Fresh = False) -> None:
    """A whole deployment on this machine, with one SuperNode for each client."""
    config, keys = split(arguments)
    with interrupted():
        result = deploy.local(config, out=out, progress=True, fresh=fresh, stream=stream, **keys)
    print_results([result.summary], result.report)
