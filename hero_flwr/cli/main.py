"""The commands of `hero`. Exit status: 0 done, 2 bad input, 1 a failed run."""

import json
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import hero_flwr
from hero_flwr import api
from hero_flwr.cli import deploy, status, sweep
from hero_flwr.cli.data_summary import data_keys, print_summary
from hero_flwr.cli.report import MOST_ROWS as MOST_ROWS
from hero_flwr.cli.report import report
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
from hero_flwr.config.reading import parse_overrides
from hero_flwr.engine.common.allocator import keep_freed_memory
from hero_flwr.errors import HeroError, HeroWarning, InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(deploy.app, name="deploy")
Pairs = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", show_default=False)]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(hero_flwr.__version__)
        raise typer.Exit


@app.callback()
def hero(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Federated continual and model-heterogeneous learning on Flower."""


@app.command()
def run(
    arguments: Arguments = None,
    out: Annotated[
        Path | None, typer.Option(help="The run folder. Default: one in runs/, named by the settings.")
    ] = None,
    stream: SavedStream = None,
    fresh: Fresh = False,
    start_from: StartFrom = None,
) -> None:
    """Train and score one experiment. The same command again resumes it."""
    config, keys = split(arguments)
    with interrupted():
        result = api.run(config, out=out, progress=True, stream=stream, fresh=fresh, start_from=start_from, **keys)
    print_results([result.summary], result.report)


app.command()(sweep.sweep)
app.command()(status.status)


@app.command()
def check(
    method: Annotated[str, typer.Argument(help="A method's name, or file.py:METHOD.")],
    arguments: Arguments = None,
    only: Annotated[list[str] | None, typer.Option(help="Run only this check. May be repeated.")] = None,
    skip: Annotated[list[str] | None, typer.Option(help="Leave out this check, such as ray. May be repeated.")] = None,
) -> None:
    """Check that a method learns, resumes and repeats exactly, and copes with awkward streams. Exits 1 if not."""
    config, keys = split(arguments)
    with interrupted("Interrupted."):
        findings = api.check(method, config, only=only or (), skip=skip or (), progress=True, **keys)
    passed = sum(finding.status == "passed" for finding in findings)
    print(f"\n{passed} checks passed" + f", and {len(findings) - passed} were skipped" * (passed < len(findings)) + ".")


@app.command()
def new(folder: Annotated[Path, typer.Argument(metavar="DIR", help="An empty or new folder.")]) -> None:
    """Write a small Flower app with a method of your own and its test."""
    print(f"App: {api.new(folder).absolute()}\nIts README.md says how to run it.")


@app.command()
def stream(out: Annotated[Path, typer.Option(help="The stream's folder.")], arguments: Arguments = None) -> None:
    """Generate a stream, save it, and print its audit."""
    config, keys = split(arguments)
    made = api.stream(config, out=out, **keys)
    audit, plan = made.audit, made.plan
    shares = ("h_stat", "psi_pair", "psi_ref", "psi_stage", "noisy_share", "blurred_share", "absent_share")
    counts = ["repairs", "smallest_shard", "largest_shard", "empty_shards", "skipped_shards", "stages"]
    counts += ["late_clients", "leaving_clients", "missed_shards"]
    rows = [
        *[("scenario", made.settings.scenario), ("clients", plan.clients), ("tasks", len(plan.tasks))],
        *((f"{split} samples", count) for split, count in audit["samples"].items()),
        *((key, f"{audit[key]:.4f}") for key in shares if key in audit),
        *((key.replace("_", " "), audit[key]) for key in counts if key in audit),
        ("hash", made.hash),
    ]
    print_table(["Audit", ""], rows, numbers_from=1)
    print(f"\nStream: {out.absolute()}")


app.command()(report)


@app.command()
def export(
    run_dir: Path,
    out: Annotated[Path, typer.Option(help="The models' folder.")],
    site: Annotated[Path | None, typer.Option(help="A deployed site's kit: export that site's model.")] = None,
) -> None:
    """Write each client's final model for plain PyTorch."""
    print(f"Models: {api.export(run_dir, out, site=site).absolute() / 'manifest.json'}")


@app.command()
def predict(
    export_dir: Annotated[Path, typer.Argument(help="A folder that `hero export` wrote.")],
    file: Annotated[Path, typer.Argument(help="A table, a folder of images, or an .npy or .npz file.")],
    out: Annotated[Path, typer.Option(help="The CSV file for the predictions.")],
    options: Pairs = None,
    client: Annotated[int | None, typer.Option(help="Whose model to use, if the clients' differ.")] = None,
) -> None:
    """Name each sample's class, with probabilities. KEY=VALUE says how to read a table, as in dataset.decimal=comma."""
    if (given := split(options))[0]:
        raise InputError(f"{given[0]} is neither an option nor KEY=VALUE. Give one file or folder of samples.")
    rows = api.predict(export_dir, file, out=out, client=client, **given[1])
    print(f"{len(rows):,} predictions: {out.absolute()}")


@app.command()
def data(
    name: str,
    options: Pairs = None,
    path: Annotated[Path | None, typer.Option(help="The dataset's file or folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Prepare a dataset and describe it. KEY=VALUE sets the reader's options, as in dataset.label=outcome.

    In place of NAME it also takes the arguments of `hero run`. With stream.* settings, it describes what a run's
    clients get.
    """
    given = {key.removeprefix("dataset."): value for key, value in data_keys(name, options or ()).items()}
    facts = api.data(given.pop("name"), given.pop("path", path), **given)
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        print_summary(facts)


@app.command("list")
def list_(
    kind: Annotated[str, typer.Argument(help="methods, datasets, models or presets")], as_json: AsJson = False
) -> None:
    """List what is built in."""
    entries = api.catalogue(kind)
    if as_json:
        print(json.dumps(entries, indent=2))
        return
    datasets = ["tier", "modality", "scenario", "metric", "how_to_obtain"]
    extra = {"methods": ["track", "fidelity"], "datasets": datasets, "models": ["kind"]}
    columns = ["name", *extra.get(kind, []), "description"]
    titles = [column.replace("_", " ").capitalize() for column in columns]
    print_table(titles, ([entry[column] or "" for column in columns] for entry in entries))


@app.command()
def demo(
    pairs: Pairs = None,
    out: Annotated[Path, typer.Option(help="The folder of the demo's runs.")] = Path("runs/demo"),
    fresh: Fresh = False,
) -> None:
    """Compare a few methods on a stream of digits. Needs no download."""
    results = api.demo(out=out, progress=True, fresh=fresh, **parse_overrides(pairs or ()))
    print_results([result.summary for result in results], out / "report" / "report.html")


def main() -> None:
    keep_freed_memory()
    plain = warnings.formatwarning

    def formatted(message: Warning | str, category: type[Warning], *place: Any) -> str:
        return f"Warning: {message}\n" if category is HeroWarning else plain(message, category, *place)

    warnings.formatwarning = formatted  # type: ignore[assignment]
    try:
        app(prog_name="hero")
    except HeroError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
