"""A site decides what it runs and what leaves it, and keeps a ledger of that."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from flwr.app import ConfigRecord, RecordDict
from hospitals import TABLE, Hospitals, deal, tumours
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, hero

import hero_flwr
from hero_flwr import InputError, RunError
from hero_flwr.carriers import Arrays, records
from hero_flwr.deployment import envelope, supernode
from hero_flwr.engine.client import admission
from hero_flwr.engine.client.site_file import Allow, read_site_file
from hero_flwr.engine.server.journal import read_checkpoint

pytestmark = [pytest.mark.usefixtures("no_pages"), pytest.mark.filterwarnings("ignore::hero_flwr.HeroWarning")]
SHORT = TABLE | {"stream.rounds": 2}


@pytest.fixture
def sites(tmp_path):
    return Hospitals(tmp_path)


def test_outside_code_is_not_imported_until_it_is_approved_and_again_after_an_edit(sites, tmp_path):
    source, marks = tmp_path / "mine.py", tmp_path / "imported"
    trace = f"\nwith open({str(marks)!r}, 'a') as file:\n    print(__file__, file=file)\n"
    source.write_text((ROOT / "examples" / "own_method.py").read_text() + trace)
    keys, east = SHORT | {"method.name": f"{source}:METHOD"}, sites.folder / "east"
    with pytest.raises(InputError, match=r"site east\).*not approved the outside code mine.py:METHOD") as refusal:
        sites.run(keys=keys)
    assert "/jobs/" not in marks.read_text()
    (waiting,) = hero_flwr.deploy.approve(east)
    assert waiting["digest"] in str(refusal.value)
    assert [path.read_text() for path in (east / "work").rglob("mine.py")] == [source.read_text()]

    before = (east / "site.yaml").read_text()
    hero("deploy", "approve", east, waiting["digest"])
    assert (east / "site.yaml").read_text() == before.replace("code: []", f'code: ["{waiting["digest"]}"]')
    assert hero_flwr.deploy.approve(east) == []
    (east / "site.yaml").write_text(before)
    mistyped = hero("deploy", "approve", east, "0" * 32).stdout
    assert waiting["digest"] in mistyped and "can submit" not in mistyped
    hero_flwr.deploy.approve(east, waiting["digest"])
    for name in ("north", "west"):
        hero_flwr.deploy.approve(sites.folder / name, waiting["digest"])
    assert sites.run(keys=keys).accuracy > 60
    source.write_text(source.read_text() + "# one more line\n")
    with pytest.raises(InputError, match="not approved"):
        sites.run("edited", keys)


@pytest.mark.parametrize(
    "section",
    [
        "model: {name: 'os:system'}",
        "model: {clients: {1: '/x.py:f'}}",
        "mods: ['a.b:c']",
        "model: {name: !!binary YTpi}",
    ],
)
def test_a_name_of_installed_code_needs_approval_too(tmp_path, section):
    (job := tmp_path / "job").mkdir()
    (job / "config.yaml").write_text("method: {name: fedavg}\ndataset: {name: table, label: 'a:b'}\n")
    admission.require_allowed(Allow(code=[]), job, tmp_path)
    (job / "config.yaml").write_text((job / "config.yaml").read_text() + section)
    with pytest.raises(InputError, match="not approved"):
        admission.require_allowed(Allow(code=[]), job, tmp_path)


@pytest.mark.parametrize(
    "allow",
    ["allow:\n  code:\n    - '{}'  # old\n  min_group: 3", "allow: {{code: ['{}'], min_group: 3}}", "allow.code:"],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_approval_adds_to_the_list_however_that_is_written(tmp_path, allow, encoding):
    text = f"# Köln\nname: a\nclient: 0\nserver: x:1\n{allow.format('1' * 32)}\nstate: here\n"
    (tmp_path / "site.yaml").write_text(text, encoding, newline="\r\n")
    before = read_site_file(tmp_path / "site.yaml")
    hero_flwr.deploy.approve(tmp_path, "2" * 32)
    allowed = before.allow.model_copy(update={"code": [*before.allow.code, "2" * 32]})
    assert read_site_file(tmp_path / "site.yaml") == before.model_copy(update={"allow": allowed})


def test_a_stock_supernode_is_refused_where_it_could_not_keep_the_policy(sites):
    kit = sites.folder / "east"
    with pytest.raises(InputError, match=r"cannot keep to allow.code"):
        supernode.start_node(kit, supernode.read_kit(kit), 1, stock=True)


def test_a_forbidden_method_and_a_forbidden_carrier_are_refused_by_name(sites):
    sites.allow("north", methods=["FedProto"])
    with pytest.raises(InputError, match=r"site north\).*does not allow the method fedavg"):
        sites.run(keys=SHORT)
    sites.allow("north", carriers=["Prototypes", "Statistics"])
    with pytest.raises(RunError, match=r"site north\).*carrier weights, which is of the kind Weights"):
        sites.run(keys=SHORT)
    sites.run("prototypes", SHORT, method__name="fedproto")
    assert set(pd.read_csv(sites.folder / "north" / "ledger.csv")["kind"].dropna()) == {"Statistics", "Prototypes"}
    sites.allow("north", carriers=["weight"])
    with pytest.raises(InputError, match="Did you mean Weights"):
        read_site_file(sites.folder / "north" / "site.yaml")


def test_no_figure_of_a_small_class_or_a_small_test_set_leaves(sites):
    table = tumours()
    west = table.query("site == 'west' and split == 'train'").index
    table.loc[west[:3], "diagnosis"] = "rare"
    table = table.drop(table.query("site == 'west' and split == 'test'").index[4:])
    deal(table, sites.folder)
    keys = SHORT | {"sites.labels": ["benign", "malignant", "rare"], "method.name": "fedproto"}
    assert 2 in read_checkpoint(sites.run("open", keys).folder)["strategy"]["table"].classes
    sites.allow("west", min_group=5)
    result = sites.run("guarded", keys)
    assert read_checkpoint(result.folder)["strategy"]["table"].classes.tolist() == [0, 1]
    assert result.scores["score"].isna().tolist() == [False, False, True]
    with pytest.raises(RunError, match=r"fewer samples than allow.min_group"):
        sites.run("counts", keys, method__name="fedgen", model__feature_dim=16)


def test_a_cells_contents_stay_in_the_sites_log(sites):
    table = tumours().astype({"mean area": object})
    table.loc[table.query("site == 'north'").index[3], "mean area"] = "see chart 4471"
    deal(table, sites.folder)
    with pytest.raises(InputError, match=r"site north\).*error \w{8} in its work/errors.log") as refusal:
        sites.run(keys=SHORT)
    assert "see chart" not in str(refusal.value) + (sites.folder.parent / "run" / "events.csv").read_text()
    mark = re.search(r"error \w{8}", str(refusal.value))[0]
    assert re.search(f"{mark}: .*see chart 4471", (sites.folder / "north" / "work" / "errors.log").read_text())
    sites.allow("north", error_text=True)
    with pytest.raises(InputError, match="see chart 4471"):
        sites.run(keys=SHORT)


def test_the_ledger_has_the_bytes_that_the_server_counts_refused_replies_among_them(sites):
    sites.allow("east", min_group=10**6)  # its reply has no rows, and alone is small enough
    keys = SHORT | {"method.name": "fedproto", "dataset.ignore": ["scanner"]}
    result = sites.run(keys=keys, faults__policy="quorum", faults__max_reply_mb=5e-4, faults__quorum=0.3)
    assert result.table("events").query("event == 'dropped'")["client"].tolist().count(1) == 2
    sent = pd.read_csv(sites.folder / "north" / "ledger.csv").query("carrier != 'framing'")
    counted = result.traffic.query("client == 1 and direction == 'up' and carrier != 'framing'")
    assert sent["bytes"].tolist() == counted.groupby("round")["payload_bytes"].sum().tolist()
    assert sent["carrier"].tolist() == ["statistics", "prototypes", "prototypes"]


@pytest.mark.parametrize("size", [0, 5, 300_000])
def test_an_envelope_is_one_or_two_records_and_gives_back_what_went_in(size):
    content = records.pack({"round": 3}, {"a": Arrays.of(x=np.arange(size), y=np.float32(2), z=np.ones((0, 3), bool))})
    content["usage"] = ConfigRecord({"seconds": 0.5, "worker": "w"})
    sealed = envelope.seal(content)
    assert len(sealed) == 1 + (size > 5)
    assert envelope.unseal(sealed) == content


@given(st.recursive(st.integers(-9, 9) | st.text(max_size=3) | st.none(), lambda inner: st.lists(inner, max_size=5)))
@settings(derandomize=True, max_examples=200, deadline=None)
def test_a_damaged_envelope_raises_nothing(index):
    sealed = RecordDict({"envelope": ConfigRecord({"index": json.dumps(index), "data": b"1234"})})
    assert envelope.unseal(sealed) is sealed
