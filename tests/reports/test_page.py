import csv
import dataclasses
import shutil

import pytest
from playwright.sync_api import sync_playwright

import hero_flwr
from hero_flwr.methods import methods

NAME = "=<b>a_b&c</b> $x^$"
ODD = dataclasses.replace(methods()["fedproto"], name=NAME)
QUIET = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.fixture
def report(run, tmp_path):
    run("runs/a", method=f"{__file__}:ODD")
    run("runs/b")
    run("runs/c", seed=1)
    return hero_flwr.report(tmp_path / "runs", out=tmp_path / "report"), tmp_path / "report"


def test_runs_keep_their_own_rows_and_names_are_no_formulas(report):
    rows, folder = report
    with (folder / "results.csv").open() as file:
        written = list(csv.DictReader(file))
    assert [row["method"] for row in written] == [f"'{NAME}", "fedavg", "fedavg"]
    assert [float(row["afa"]) for row in written] == [row["afa"] for row in rows]
    assert rows[0]["stream_hash"] == rows[1]["stream_hash"] != rows[2]["stream_hash"]


def test_a_report_overwrites_neither_a_run_nor_other_files(run, tmp_path):
    folder = run().folder
    with pytest.raises(hero_flwr.InputError, match="already holds other files"):
        hero_flwr.report(folder, out=folder)
    with pytest.raises(hero_flwr.InputError, match="holds no finished run"):
        hero_flwr.report(tmp_path / "nothing", out=tmp_path / "report")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_opens_offline_in_a_browser(report):
    rows, folder = report
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, requested = browser.new_page(offline=True), []
        page.on("request", lambda request: requested.append(request.url))
        page.goto((folder / "report.html").as_uri())
        cells = page.locator("#results tr").nth(1).locator("td").all_inner_texts()
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        page.locator("summary").first.click()
        leaving = page.locator("table.up").first.inner_text()
        browser.close()
    assert (cells[0], cells[4]) == (NAME, f"{rows[0]['afa']:.2f}")
    assert len(widths) == 3
    assert min(widths) > 300
    assert "prototypes" in leaving
    assert all(url.startswith(("file:", "data:")) for url in requested)
