"""HtFLlib's groups: who is in them, in which order, and which model is the auxiliary one."""

import pytest

from hero_flwr.config import ModelSettings
from hero_flwr.models import ModelSpec, architectures, assign, groups

EIGHT = "cnn googlenet mobilenet-v2 resnet18 resnet34 resnet50 resnet101 resnet152"
HTFLLIB = {
    "HtFE-img-2": "cnn resnet18",
    "HtFE-img-3": "resnet10 resnet18 resnet34",
    "HtFE-img-4": "cnn googlenet mobilenet-v2 resnet18",
    "HtFE-img-5": "googlenet mobilenet-v2 resnet18 resnet34 resnet50",
    "HtFE-img-8": EIGHT,
    "HtFE-img-9": "resnet4 resnet6 resnet8 resnet10 resnet18 resnet34 resnet50 resnet101 resnet152",
    "Res34-HtC-img-4": "resnet34 resnet34-htc1 resnet34-htc2 resnet34-htc3",
    "HtFE-img-8-HtC-img-4": "cnn googlenet-htc1 mobilenet-v2-htc2 resnet18-htc3 "
    "resnet34 resnet50-htc1 resnet101-htc2 resnet152-htc3",
    "HtM-img-10": f"{EIGHT} vit-b16 vit-b32",
    "HtFE-txt-2": "fasttext logreg",
    "HtFE-txt-4": "fasttext logreg lstm bilstm",
    "HtFE-txt-5-1": "transformer1-h8 transformer2-h8 transformer4-h8 transformer8-h8 transformer16-h8",
    "HtFE-txt-5-2": "transformer4-h1 transformer4-h2 transformer4-h4 transformer4-h8 transformer4-h16",
    "HtFE-txt-5-3": "transformer1-h1 transformer2-h2 transformer4-h4 transformer8-h8 transformer16-h16",
    "HtFE-txt-6": "fasttext lstm bilstm transformer2-h8 logreg gru",
    "HtFE-sen-2": "harcnn2-s1 harcnn2-s2",
    "HtFE-sen-3": "harcnn2-s1 harcnn2-s2 harcnn2-s3",
    "HtFE-sen-5": "harcnn2-s1 harcnn2-s2 harcnn2-s3 harcnn1-s1 harcnn3-s1",
    "HtFE-sen-8": "harcnn2-s1 harcnn2-s2 harcnn2-s3 harcnn1-s1 harcnn1-s2 harcnn1-s3 harcnn3-s1 harcnn3-s2",
}
MLPS = {
    "MLPs": "mlp-100 mlp-500-100 mlp-1000-500-100 mlp-1000-500-200-100",
    "MLP_1layer": "mlp-200-100 mlp-500-100",
    "MLP_layers": "mlp-500-100 mlp-1000-500-100 mlp-1000-500-200-100",
}


@pytest.mark.parametrize("name", [*HTFLLIB, *MLPS])
def test_clients_get_the_members_in_turn(name):
    members = {**HTFLLIB, **MLPS}[name].split()
    clients = 2 * len(members)
    assignment = assign(ModelSettings(name=name), clients)
    assert [assignment.of(i) for i in range(clients)] == [ModelSpec(member, 512) for member in members * 2]
    assert assignment.auxiliary == ModelSpec("cnn" if "HtC" in name else members[0], 512)
    assert set(members) <= set(architectures())


def test_the_19_groups_hold_39_backbones():
    backbones = {member.partition("-htc")[0] for name in HTFLLIB for member in groups()[name].members}
    assert (len(HTFLLIB), len(backbones)) == (19, 39)


def test_an_htc_variant_is_its_backbone_with_the_numbered_head():
    known = architectures()
    variants = [name for name in known if "-htc" in name]
    assert len(variants) == 9
    for name in variants:
        backbone, _, head = name.partition("-htc")
        assert known[name].extractor is known[backbone].extractor
        assert known[name].head(512, 10)[0].out_features == {"1": 512, "2": 256, "3": 128}[head]


def test_names_are_described_and_distinct_in_any_letter_case():
    entries = [*architectures().values(), *groups().values()]
    assert all(entry.description for entry in entries)
    assert len({entry.name.lower() for entry in entries}) == len(entries)
    assert all(name == name.lower() for name in architectures())
