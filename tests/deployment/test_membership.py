"""Sites, keys and certificates change without new kits for the others. test_hospitals.py does so on a live server."""

import shutil

import pytest
from cryptography import x509
from support import hero

import hero_flwr
from hero_flwr import InputError, deploy
from hero_flwr.deployment.kits import ServerKit


@pytest.fixture
def kits(tmp_path):
    return hero_flwr.deploy.init(tmp_path / "kits", server="fl.example.org:9092", sites=["a", "b"], days=30)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def require_signed(kits, authority):
    leaf, root = (x509.load_pem_x509_certificate(path.read_bytes()) for path in (kits / "server/server.crt", authority))
    leaf.verify_directly_issued_by(root)
    assert root.not_valid_after_utc > leaf.not_valid_after_utc
    return leaf.not_valid_after_utc


def test_a_renewed_certificate_is_trusted_by_the_kits_as_they_are(kits, tmp_path):
    offline, before = shutil.move(kits / "ca.offline", tmp_path / "safe"), require_signed(kits, kits / "a/ca.crt")
    hero("deploy", "renew", kits / "server", "--authority", offline, "--days", 400)
    assert (require_signed(kits, kits / "a/ca.crt") - before).days == 370
    other = deploy.init(tmp_path / "other", server="x:1", sites=1) / "ca.offline"
    with pytest.raises(InputError, match="not the key of this server's authority"):
        deploy.renew(kits, authority=other)
    require_signed(kits, kits / "a/ca.crt")


def test_a_federation_without_its_authoritys_key_gets_a_new_one_and_keeps_its_sites_keys(kits, tmp_path):
    shutil.rmtree(kits / "ca.offline")
    with pytest.raises(InputError, match="--new-authority"):
        deploy.renew(kits)
    keys = ServerKit.read(kits).public_keys()
    deploy.renew(kits, new_authority=tmp_path / "safe")
    deploy.renew(kits, authority=tmp_path / "safe")
    require_signed(kits, tmp_path / "safe" / "ca.crt")
    assert ServerKit.read(kits).public_keys() == keys


@pytest.mark.parametrize("resave", [bytes, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n"])
def test_a_site_makes_its_own_key_and_the_server_never_has_it(kits, tmp_path, resave):
    others, public = contents(kits / "a"), deploy.key(tmp_path / "c")
    (tmp_path / "mailed.pub").write_bytes(resave(public.read_bytes()))
    added = deploy.add_site(kits, "c", out=tmp_path / "for-c", public_key=tmp_path / "mailed.pub")
    assert sorted(path.name for path in added.iterdir()) == ["ca.crt", "compose.yaml", "site.yaml"]
    assert ServerKit.read(kits).public_keys()[2] == public.read_bytes()
    assert contents(kits / "a") == others


def test_a_revoked_site_keeps_its_number_and_comes_back_only_with_a_new_key(kits):
    deploy.revoke(kits, "a")
    assert [(site["name"], site["state"]) for site in deploy.status(kits)["sites"]] == [("a", "revoked"), ("b", "away")]
    with pytest.raises(InputError, match="is the key of a"):
        deploy.renew(kits, site="a", public_key=kits / "server/sites/a.pub")
    deploy.renew(kits, site="a", public_key=deploy.key(kits / "a", replace=True))
    assert ServerKit.read(kits).members == [0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda kits: deploy.add_site(kits, "a", out=kits / "new"), "is a site already"),
        (lambda kits: deploy.add_site(kits, "../c", out=kits / "new"), "cannot name a site"),
        (lambda kits: deploy.add_site(kits, "c", out=kits / "a"), "already holds"),
        (lambda kits: deploy.add_site(kits, "c", out=kits / "new", public_key=kits / "a/node.key"), "not a site's pub"),
        (lambda kits: deploy.revoke(kits, "z"), "not a site of this server"),
        (lambda kits: deploy.key(kits / "a"), "has a key already"),
        (lambda kits: deploy.approve(kits / "a", "abc"), "is no digest"),
    ],
)
def test_a_refused_change_leaves_every_kit_as_it_was(kits, call, message):
    before = contents(kits)
    with pytest.raises(InputError, match=message):
        call(kits)
    assert {path: text for path, text in contents(kits).items() if path.suffix != ".lock"} == before
