"""The code blocks of the docs work. Each page's blocks run in order, in a folder of their own.

A block that starts with a comment such as `# grid.yaml` is saved as that file. A block below `<!-- not-run -->` is only
validated, and so are all blocks of the methods' pages and the API reference. Experiments are made smaller, except in
one test of the tutorial's figures.
"""

import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
import pytest
from support import ROOT
from typer.main import get_command

import hero_flwr
from hero_flwr import datasets, models
from hero_flwr.cli.main import app
from hero_flwr.cli.shared import split
from hero_flwr.config import validate
from hero_flwr.config.reading import SWEEP_SECTIONS, gather, nest, read
from hero_flwr.engine.client.site_file import SiteFile
from hero_flwr.engine.experiment import resolve_method
from hero_flwr.errors import InputError
from hero_flwr.reports import layout

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"(?ms)^(?P<mark> *<!-- not-run -->\n)? *```(?P<language>\w*)\n(?P<code>.*?)^ *```$")
SMALLER = ["engine.name=inprocess", "stream.clients=4", "stream.rounds=1", "train.epochs=1"]
HERO = get_command(app)
TUTORIAL = (DOCS / "tutorial.md").read_text()
SMALLER_TUTORIAL = {
    "hero check derpp.py:METHOD": "hero check derpp.py:METHOD --skip ray",
    "train_per_class: 500": "train_per_class: 100",
    "train.lr: [0.03, 0.1, 0.3]": "train.lr: [0.03, 0.1]",
    "alpha: [0.1, 0.3, 1.0]": "alpha: [0.3]",
}
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs Debian's texlive-latex-recommended")


class Block(NamedTuple):
    language: str
    code: str
    runs: bool


def blocks(text):
    return [
        Block(found["language"], textwrap.dedent(found["code"]), not found["mark"]) for found in FENCE.finditer(text)
    ]


def parsed(words):
    """A `hero` command's name and parameters, as its own parser reads them. Nothing runs."""
    command, names = HERO, []
    while isinstance(command, click.Group) and not words[0].startswith("-"):
        name, command, words = command.resolve_command(click.Context(command), words)
        names.append(name)
    return " ".join(names), command.make_context("hero", list(words)).params


def check_experiment(config, overrides):
    resolved = resolve_method(gather(config, overrides))
    datasets.resolve(resolved.dataset)
    models.assign(resolved.model, resolved.stream.clients or sys.maxsize)


def check_command(words):
    name, parameters = parsed(words)
    if name == "sweep":
        config, overrides = split(parameters["arguments"])
        hero_flwr.sweep(config, dry_run=True, **overrides)
    elif name == "data":
        check_experiment(None, {"dataset.name": parameters["name"], **split(parameters["options"])[1]})
    elif "arguments" in parameters or "pairs" in parameters:
        config, keys = split(parameters.get("arguments") or parameters.get("pairs"))
        check_experiment(config, keys | ({"method.name": parameters["method"]} if "method" in parameters else {}))


def check_yaml(file):
    if file.name == "paper.yaml":
        layout.read(file)
        return
    keys = read(file)
    if file.name == "site.yaml":
        validate(SiteFile, {"name": "north", "client": 0, "server": "localhost:9092", **nest(keys)})
    elif any(key.partition(".")[0] in SWEEP_SECTIONS for key in keys):
        hero_flwr.sweep(file, dry_run=True)
    else:
        check_experiment(file, {})


def follow_shell(code, runs, overrides):
    subprocess.run(["bash", "-n"], input=code, text=True, check=True)
    for line in code.replace("\\\n", " ").splitlines():
        program, *words = shlex.split(line, comments=True) or [""]
        if program == "hero":
            check_command(words)
        if program == "hero" and runs:
            smaller = overrides if words[0] in ("run", "stream", "sweep", "demo") else []
            assert not HERO.main([*words, *smaller], "hero", standalone_mode=False), line
        elif program and runs:
            subprocess.run(["bash", "-c", line], check=True)


def follow(text, may_run=True, overrides=SMALLER):
    """Do in the working directory what a reader of `text` would do."""
    namespace = {}
    for language, code, is_unmarked in blocks(text):
        named = re.match(r"[#%] ([\w-]+\.(?:py|yaml|tex))\n", code)
        file = Path(named[1] if named else "unnamed.yaml")
        if named or language == "yaml":
            file.write_text(code)
        if language == "yaml":
            check_yaml(file)
        elif language == "python":
            compiled = compile(code, "<docs>", "exec")
            if may_run and is_unmarked and not named:
                exec(compiled, namespace)
        elif language in ("bash", "sh"):
            follow_shell(code, may_run and is_unmarked, overrides)
        elif re.search(r"(?m)^hero ", code):
            follow_shell(code, False, overrides)


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def add_the_files_that_pages_assume():
    shutil.copytree(ROOT / "examples", "examples")
    Path("experiment.yaml").write_text("method: fedavg\n")
    rng = np.random.default_rng(0)
    clinic = {"age": rng.integers(20, 90, 80), "sex": rng.choice(["f", "m"], 80), "diagnosis": ["ill", "well"] * 40}
    pd.DataFrame(clinic).assign(patient=np.arange(80) // 2).to_csv("clinic.csv", index=False)
    for label in ("normal", "irregular"):
        Path("ecg", label).mkdir(parents=True)
        for number in range(20):
            np.save(f"ecg/{label}/{number}.npy", rng.normal(size=(2, 32)))


def test_the_tutorials_method_is_the_example():
    assert Block("python", "# derpp.py\n" + (ROOT / "examples" / "derpp.py").read_text(), True) in blocks(TUTORIAL)


def test_the_tutorials_first_run_scores_what_it_says():
    follow(TUTORIAL.partition("## A harder stream")[0], overrides=[])
    stated = re.search(r"(?m)^fedavg +(\S+) +(\S+)", TUTORIAL).groups()
    scores = pd.read_csv("runs/first/results.csv").loc[0, ["afa", "af"]]
    assert scores.tolist() == pytest.approx([float(figure) for figure in stated], abs=1)


def tutorials_tables():
    tables = hero_flwr.tables("runs/report")
    return tables["fashion-mnist-results"], tables["fashion-mnist-ablation-derpp-easy"]


@needs_latex
@pytest.mark.exhaustive
@pytest.mark.usefixtures("fashion")
def test_the_tutorial_in_small_leads_from_an_empty_folder_to_a_pdf(capsys):
    text = TUTORIAL
    for written, smaller in SMALLER_TUTORIAL.items():
        assert text.count(written) == 1, written
        text = text.replace(written, smaller)
    follow(text, overrides=["stream.clients=2", "stream.tasks=2", "stream.rounds=1"])

    assert re.search(r"(?m)^Jobs: .*", TUTORIAL)[0] in capsys.readouterr().out  # between the shards
    results, ablation = tutorials_tables()
    assert results["Method"].tolist() == ["FedAvg", "Replay", "DER++ (ours)"]
    assert ablation["Variant"].tolist() == ["DER++", "Logit weight=0", "Label weight=0"]
    assert results["BWT n"].tolist() == ablation["ΔAFA n"].fillna(3).tolist() == [3, 3, 3]
    assert ablation["AFA"].nunique() == 3
    latex = Path("runs/report/tables/fashion-mnist-results.tex").read_text()
    assert f"{results['AFA'][2]:.2f}" in latex
    assert "validation" in latex
    assert Path("paper.pdf").read_bytes().startswith(b"%PDF")
    assert Path("paper.aux").read_text().count(r"\newlabel{tab:") == 2


@needs_latex
@pytest.mark.before_release
@pytest.mark.usefixtures("fashion")
def test_the_tutorial_as_written_gives_the_scores_that_it_prints():
    follow(TUTORIAL, overrides=[])
    stated = [float(figure) for figure in re.findall(r"(?m)^\|.*?([\d.]+) ±", TUTORIAL)]
    assert pd.concat(tutorials_tables())["AFA"].tolist() == pytest.approx(stated, abs=3)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name != "tutorial.md" and "```" in page.read_text()],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_the_blocks_of_a_page_work(page):
    text = page.read_text()
    assert 2 * len(blocks(text)) == len(re.findall(r"(?m)^ *```", text)), "a block was not recognised"
    add_the_files_that_pages_assume()
    follow(text, may_run=page.parent.name != "methods" and page.name != "api.md")


@pytest.mark.parametrize(
    ("language", "code", "error"),
    [
        ("bash", "hero walk", click.UsageError),
        ("bash", "hero deploy local --output runs", click.UsageError),
        ("bash", "hero run no-such-preset", InputError),
        ("bash", "hero run \\\n  method.name=fedprox method.nu=1", InputError),
        ("bash", "hero run model.name=resnet19", InputError),
        ("bash", "hero sweep hero-small stream.beta=1", InputError),
        ("bash", "hero data cifar10 dataset.size=8", InputError),
        ("yaml", "train: {rate: 1}", InputError),
        ("yaml", "sweep: {method: [fedavg, no-such-method]}", InputError),
        ("yaml", "# site.yaml\nfolder: data", InputError),
        ("python", "def broken(:", SyntaxError),
        ("", "hero run no-such-preset", InputError),
    ],
)
def test_a_mistake_is_found_even_in_a_block_that_is_not_run(language, code, error):
    with pytest.raises(error):
        follow(f"<!-- not-run -->\n```{language}\n{code}\n```\n")


def test_only_unmarked_blocks_are_run():
    follow("```bash\ntouch first\n```\n\n<!-- not-run -->\n```bash\ntouch second\n```\n")
    assert [file.name for file in Path().iterdir()] == ["first"]
