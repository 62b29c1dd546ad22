"""Class counts, own metrics and codecs at real sites."""

import pandas as pd
import pytest
from conditions import ONE_OF_EACH_KIND
from federation import Federation
from hospitals import NAMES, TABLE, Hospitals, deal, tumours
from release import cases
from support import outcome, pairs

import hero_flwr
from hero_flwr import InputError
from hero_flwr.engine.server.journal import read_checkpoint

pytestmark = [pytest.mark.usefixtures("no_pages"), pytest.mark.filterwarnings("ignore::hero_flwr.HeroWarning")]
SHORT = TABLE | {"stream.rounds": 2}


@pytest.fixture
def sites(tmp_path):
    return Hospitals(tmp_path)


def test_class_counts_leave_only_if_the_run_asks_and_every_site_agrees(sites):
    for name in NAMES[:2]:
        sites.allow(name, class_counts=True)
    plain = sites.run("plain", SHORT)
    assert plain.table("class_counts").empty and plain.summary["macro_f1"] is None
    with pytest.raises(InputError, match=r"site west.*allow.class_counts"):
        sites.run(keys=SHORT, eval__metrics=["auroc"])
    sites.allow("west", class_counts=True)
    assert 0.8 < sites.run(keys=SHORT, eval__metrics=["auroc"]).summary["auroc"] < 1
    sites.allow("west", class_counts=True, min_group=25)
    guarded = sites.run("guarded", SHORT, eval__metrics=["auroc"])
    assert 2 not in set(guarded.table("class_counts")["client"])
    assert guarded.summary["macro_f1"] is None and guarded.summary["missing_scores"] == 0


def test_an_own_metric_and_an_own_codec_need_approval(sites, tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "from hero_flwr.carriers import Codec\nCODEC = Codec()\ndef hits(y, y_pred):\n    return (y == y_pred).mean()\n"
    )
    for keys in ({"eval.metrics": [f"{file}:hits"]}, {"codec.up": f"{file}:CODEC"}):
        with pytest.raises(InputError, match=r"not approved the outside code mine.py"):
            sites.run(next(iter(keys)), SHORT | keys)
    for name in NAMES:
        sites.allow(name, code="any")
    summary = sites.run(keys=SHORT, eval__metrics=[f"{file}:hits"], codec__up=f"{file}:CODEC").summary
    assert 100 * summary["hits"] == pytest.approx(summary["accuracy"])


def test_a_codec_hides_nothing_from_a_sites_policy_or_its_ledger(sites):
    table = tumours()
    table.loc[table.query("site == 'west' and split == 'train'").index[:3], "diagnosis"] = "rare"
    deal(table, sites.folder)
    sites.allow("west", min_group=5, carriers=["Prototypes", "Statistics"])
    keys = SHORT | {"sites.labels": ["benign", "malignant", "rare"], "method.name": "fedproto", "codec.up": "int8"}
    result = sites.run(keys=keys)
    assert read_checkpoint(result.folder)["strategy"]["table"].classes.tolist() == [0, 1]
    sent = pd.read_csv(sites.folder / "west" / "ledger.csv").query("carrier == 'prototypes'")
    assert (
        sent["bytes"].sum()
        == result.traffic.query("client == 2 and direction == 'up' and round > 0")["payload_bytes"].sum()
    )
    with pytest.raises(hero_flwr.RunError, match="of the kind Weights"):
        sites.run("weights", keys, method__name="fedavg")


@pytest.mark.slow
@pytest.mark.before_release
def test_each_kind_of_carrier_deploys_under_a_codec_as_it_simulates(tmp_path):
    with Federation(tmp_path / "kits", 2, shared_data=True) as federation:
        for name in ("server", "site-0", "site-1"):
            federation.start(name)
        for method, codec in [("fedavg", "topk"), *((method, "int8") for method in ONE_OF_EACH_KIND)]:
            keys = cases.settings(method) | {"model.name": "mlp", "stream.clients": 2, "stream.tasks": 2}
            keys |= {"codec.up": codec, "codec.down": codec, "network.up_mbps": 1, "eval.future": True}
            out = tmp_path / f"{method}-{codec}"
            federation.finish(federation.submit(*pairs(keys), "--out", out))
            simulated = hero_flwr.run(keys, out=tmp_path / f"simulated-{out.name}").folder
            for log in ("scores", "diagnostics", "metrics", "class_counts", "costs"):
                assert (out / f"{log}.csv").read_text() == (simulated / f"{log}.csv").read_text()
            assert outcome(simulated)["server"] == hero_flwr.trees.dumps(read_checkpoint(out)["strategy"])
