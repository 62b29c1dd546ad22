"""A run belongs to the code that made it."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from own_code import FILES, SMALL, after_round, edit, losses, stopped_after, write
from safetensors.torch import save_file
from support import ROOT, hero, pairs
from torch import nn

import hero_flwr
from hero_flwr import InputError

pytestmark = pytest.mark.usefixtures("no_pages")


@pytest.fixture
def own(tmp_path):
    return SMALL | write(tmp_path / "own")


@pytest.mark.parametrize("name", ["mine.py", "parts/deeper.py", "net.py", "widths.py", "reader.py", "spread.py"])
def test_an_edit_is_refused_by_name_and_fresh_runs_the_new_code(own, tmp_path, name):
    out = tmp_path / "runs" / "run"
    first = losses(hero_flwr.run(own, out=out))
    edit(tmp_path / "own" / name)
    with pytest.raises(InputError, match=rf"(?s)own/{name} has changed.*--fresh"):
        hero_flwr.run(own, out=out)
    assert losses(hero_flwr.run(own, out=out, fresh=True)) != first
    (old,) = (tmp_path / "runs" / "set-aside").iterdir()
    assert losses(hero_flwr.Result(old)) == first
    assert "0.2" in (out / "code" / name).read_text()
    assert "0.2" not in (old / "code" / name).read_text()


def test_the_command_exits_2_in_its_default_folder_and_takes_fresh(own, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        first = losses(result := hero_flwr.run(own))
    edit(tmp_path / "own" / "mine.py")
    error = hero("run", *pairs(own), status=2, cwd=tmp_path).stderr
    assert "mine.py has changed" in error
    assert "Traceback" not in error
    assert "set-aside" in hero("run", *pairs(own), "--fresh", cwd=tmp_path).stderr
    assert losses(result) != first


def test_comments_formatting_and_a_moved_folder_do_not_count(own, tmp_path):
    whole = losses(hero_flwr.run(own, out=tmp_path / "whole"))
    with stopped_after(2):
        hero_flwr.run(own, out=tmp_path / "run")
    edit(tmp_path / "own/mine.py", "batch):", 'batch,\n):  # why\n\n        """What it does."""')
    edit(tmp_path / "own/mine.py", '"mine"', "('mine')")
    (tmp_path / "own").rename(tmp_path / "moved")
    moved = {key: value.replace("/own/", "/moved/") if isinstance(value, str) else value for key, value in own.items()}
    assert losses(hero_flwr.run(moved, out=tmp_path / "run")) == whole


def test_edits_during_a_run_reach_neither_it_nor_its_export(own, tmp_path):
    whole = hero_flwr.run(own, out=tmp_path / "whole")
    expected = (hero_flwr.export(whole.folder, tmp_path / "a") / "client-0.safetensors").read_bytes()
    for name in [name for name in sys.modules if name.partition(".")[0] == "parts"]:
        del sys.modules[name]  # so that the loss imports it for the first time after the edit

    def spoil():
        edit(tmp_path / "own/parts/deeper.py")
        edit(tmp_path / "own/net.py", "16", "17")

    with after_round(0, spoil):
        result = hero_flwr.run(own, out=tmp_path / "run")
    assert losses(result) == losses(whole)
    assert (hero_flwr.export(result.folder, tmp_path / "b") / "client-0.safetensors").read_bytes() == expected
    shutil.rmtree(result.folder / "code")
    with pytest.raises(InputError, match=r"net\.py has changed"):
        hero_flwr.export(result.folder, tmp_path / "c")


def test_two_copies_of_a_folder_each_get_their_own_modules_and_rows(own, tmp_path):
    keys = [SMALL | {"method.name": write(tmp_path / name)["method.name"]} for name in ("v1", "v2")]
    edit(tmp_path / "v2/parts/deeper.py")
    first, second, again = (hero_flwr.run(keys[n % 2], out=tmp_path / "runs" / str(n)) for n in range(3))
    assert losses(first) == losses(again) != losses(second)
    assert first.code == again.code != second.code
    with pytest.raises(InputError, match="both imported as parts"):
        (tmp_path / "v2/net.py").write_text(f"import parts\n{(tmp_path / 'v2/net.py').read_text()}")
        hero_flwr.run(keys[0], model=f"{tmp_path}/v2/net.py:net", out=tmp_path / "mixed")


@pytest.mark.parametrize("name", ["mine.py", "widths.py", "spread.py"])
def test_a_report_keeps_different_code_apart_and_says_so(own, tmp_path, name):
    from hero_flwr.reports import code_versions, entries, studies

    hero_flwr.run(own, out=tmp_path / "runs/old")
    edit(tmp_path / "own" / name)
    for seed in (0, 1):
        hero_flwr.run(own, seed=seed, out=tmp_path / f"runs/new-{seed}")
    found = entries.find([tmp_path / "runs"])
    (family,) = studies.arrange(found)
    rows = [(study, row) for study in family.studies for row in study.rows]
    assert sorted([entry.folder.name for entry in row.entries] for _, row in rows) == [["new-0", "new-1"], ["old"]]
    assert all("code=" in study.title + row.label and not study.repeats for study, row in rows)
    assert len(code_versions.notes(found, tmp_path)["Runs kept apart, as their code differs"]) == 2


def test_a_package_that_the_program_has_imported_is_read_again(tmp_path, monkeypatch):
    halves = 'strategy="hero_flwr.strategies.fedavg:FedAvg", client="lab_methods.half:Mine"'
    texts = {name: text for name, text in FILES.items() if name.startswith("parts")}
    texts["lab_methods/__init__.py"] = f"from hero_flwr import Method\nMETHOD = Method(name='lab', {halves})"
    write(tmp_path, texts | {"lab_methods/half.py": FILES["mine.py"]})
    monkeypatch.syspath_prepend(tmp_path)
    __import__("lab_methods.half")
    first = losses(hero_flwr.run(SMALL, method="lab_methods:METHOD", out=tmp_path / "run"))
    edit(tmp_path / "lab_methods/half.py")
    with pytest.raises(InputError, match=r"half\.py has changed"):
        hero_flwr.run(SMALL, method="lab_methods:METHOD", out=tmp_path / "run")
    assert losses(hero_flwr.run(SMALL, method="lab_methods:METHOD", out=tmp_path / "run", fresh=True)) != first


def test_other_initial_weights_under_the_same_name_are_refused(own, tmp_path):
    keys = own | {"method.name": "local", "model.weights.0": tmp_path / "w.safetensors"}
    save_file(nn.Sequential(nn.Flatten(), nn.Linear(64, 16)).state_dict(), tmp_path / "w.safetensors")
    hero_flwr.run(keys, out=tmp_path / "run")
    save_file(nn.Sequential(nn.Flatten(), nn.Linear(64, 16)).state_dict(), tmp_path / "w.safetensors")
    with pytest.raises(InputError, match=r"w\.safetensors \(model\.weights\.0\) has changed"):
        hero_flwr.run(keys, out=tmp_path / "run")


def test_fresh_moves_nothing_for_a_run_that_cannot_start_or_that_is_not_a_run(run, tmp_path):
    run()
    with pytest.raises(InputError, match="fedavg needs"):
        run(fresh=True, model=["mlp", "cnn"])
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine.txt").touch()
    with pytest.raises(InputError, match="already holds other files"):
        run("notes", fresh=True)
    assert sorted(os.listdir(tmp_path)) == ["notes", "run"]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="the library is not in a checkout")
def test_the_librarys_commit_is_recorded(run):
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    assert run().hero_flwr_commit.removesuffix("-dirty") == commit


def test_a_deployment_ships_the_neighbours_and_a_site_refuses_other_code(own, tmp_path):
    import io
    import zipfile

    from hero_flwr.deployment.bundle import bundle
    from hero_flwr.engine.common.job import Job

    folder = hero_flwr.run(own, out=tmp_path / "run").folder
    edit(tmp_path / "own/parts/deeper.py")
    zipfile.ZipFile(io.BytesIO(bundle(Job.read(folder)))).extractall(tmp_path / "site")
    shutil.rmtree(tmp_path / "own")
    assert (
        Job.read(tmp_path / "site/job").code.digests == json.loads((folder / "run.json").read_text())["code"]["files"]
    )
    edit(tmp_path / "site/job/code/0/widths.py")
    with pytest.raises(InputError, match=r"widths\.py has changed"):
        Job.read(tmp_path / "site/job")


SCALED = FILES["mine.py"].replace("from parts.weights import SCALE", "from knob import SCALE")


def test_files_that_extend_the_path_each_get_their_own_modules(tmp_path):
    extends = "import pathlib, sys; sys.path.insert(0, str(pathlib.Path(__file__).parents[1])); import knob"
    for name, scale in (("v1", 1.0), ("v2", 0.2)):
        write(tmp_path / name, {"m/mine.py": f"        {extends}{SCALED}", "knob.py": f"SCALE = {scale}"})
    runs = [f"{tmp_path}/{name}/m/mine.py:METHOD" for name in ("v1", "v2", "v1")]
    first, second, again = (hero_flwr.run(SMALL, method=name, out=tmp_path / str(n)) for n, name in enumerate(runs))
    assert losses(first) == losses(again) != losses(second)
    assert "0.2" in (second.folder / "code/knob.py").read_text()


def test_a_path_that_is_extended_late_is_warned_of_and_refuses_no_rerun(tmp_path):
    late = f"import sys; sys.path.append({str(tmp_path / 'lib')!r}); from late_knob import SCALE"
    write(tmp_path, {"mine.py": SCALED.replace("from knob import SCALE", late), "lib/late_knob.py": "SCALE = 1"})
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"changes sys\.path"):
            hero_flwr.run(SMALL, method=f"{tmp_path}/mine.py:METHOD", out=tmp_path / "run")


def test_a_runs_copy_reproduces_it_beside_the_edited_originals(tmp_path, monkeypatch):
    write(tmp_path, {"mine.py": SCALED, "knob.py": "SCALE = 1.0"})
    monkeypatch.syspath_prepend(tmp_path)
    first = hero_flwr.run(SMALL, method=f"{tmp_path}/mine.py:METHOD", out=tmp_path / "run")
    edit(tmp_path / "knob.py")
    assert losses(hero_flwr.run(SMALL, method=f"{first.folder}/code/mine.py:METHOD", out=tmp_path / "b")) == losses(
        first
    )


def test_a_value_set_on_an_imported_module_holds_until_its_file_changes(tmp_path, monkeypatch):
    write(tmp_path, {"mine.py": SCALED.replace("knob", "dial"), "dial.py": "SCALE = 1.0"})
    monkeypatch.syspath_prepend(tmp_path)
    keys = SMALL | {"method.name": f"{tmp_path}/mine.py:METHOD"}
    __import__("dial").SCALE = 0.2
    turned = losses(hero_flwr.run(keys, out=tmp_path / "a"))
    edit(tmp_path / "dial.py", "1.0", "1.00")
    with pytest.warns(UserWarning, match="Values that you have set on that module are not used"):
        assert losses(hero_flwr.run(keys, out=tmp_path / "b")) != turned


def test_fresh_imports_the_files_again(tmp_path):
    reads = f"\n        SCALE = float(open({str(tmp_path / 'w.txt')!r}).read())"
    write(tmp_path, {"mine.py": reads + SCALED.replace("from knob import SCALE", ""), "w.txt": "1.0"})
    keys = SMALL | {"method.name": f"{tmp_path}/mine.py:METHOD"}
    first = losses(hero_flwr.run(keys, out=tmp_path / "run"))
    edit(tmp_path / "w.txt")
    assert losses(hero_flwr.run(keys, out=tmp_path / "run", fresh=True)) != first


def test_a_package_in_the_working_directory_may_import_relatively(tmp_path, monkeypatch):
    write(
        tmp_path / "lab_pack", {"__init__.py": "", "mine.py": SCALED.replace("knob", ".knob"), "knob.py": "SCALE = 1.0"}
    )
    monkeypatch.chdir(tmp_path)
    hero_flwr.run(SMALL, method="lab_pack.mine:METHOD", out="run")
    edit(tmp_path / "lab_pack/knob.py")
    with pytest.raises(InputError, match=r"knob\.py has changed"):
        hero_flwr.run(SMALL, method="lab_pack.mine:METHOD", out="run")
