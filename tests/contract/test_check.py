"""`hero check` passes the example, and explains what is wrong with a broken method."""

import pytest
from support import FIXTURES, OWN_METHOD, hero

import hero_flwr

BROKEN = f"{FIXTURES}/broken.py"
pytestmark = pytest.mark.usefixtures("no_pages")


@pytest.mark.slow
def test_the_command_passes_the_example():
    printed = hero("check", OWN_METHOD, "method.strength=0.5").stdout
    assert "passed  ray" in printed
    assert "7 checks passed" in printed


def test_the_command_exits_1_and_says_what_to_change():
    done = hero("check", f"{BROKEN}:IN_A_GLOBAL", "--only", "resume", "--only", "evaluations", status=1)
    assert all(
        words in done.stdout for words in ("FAILED  resume", "VISITS in broken.py", "self.state", "passed  eval")
    )
    assert "fails 1 of 2 checks" in done.stderr
    assert "Traceback" not in done.stderr + done.stdout


@pytest.mark.parametrize(
    ("name", "check", "words"),
    [
        ("UNSEEDED", "resume", r"not seeded.*default_rng\(\) in broken\.py, line \d+.*self\.rng"),
        ("LEAKING", "evaluations", r"`predictor`.*SCORED in broken\.py"),
        ("PRIVATE", "resume", r"not saved: Momentum\._previous"),
        ("IDLE", "learns", "should pass 60"),
        ("FULL_BATCHES", "tiny-shards", "no full batch.*IndexError"),
    ],
)
def test_a_broken_method_fails_as_an_assertion_that_names_the_cause(name, check, words):
    with pytest.raises(AssertionError, match=f"(?s)FAILED  {check}.*{words}") as failure:
        hero_flwr.check(f"{BROKEN}:{name}", only=[check])
    assert [(finding.check, finding.status) for finding in failure.value.findings] == [(check, "failed")]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"only": ["resum"]}, "Did you mean resume"),
        ({"method__strenght": 1}, "Did you mean method.strength"),
        ({"model": "harcnn2-s1"}, "does not take image data"),
    ],
)
def test_bad_input_is_no_failed_check(keys, words):
    with pytest.raises(hero_flwr.InputError, match=words):
        hero_flwr.check(OWN_METHOD, **keys)
