"""Programs and checkpoints that use a name from before a move or a renaming."""

import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from inverting import server
from support import ROOT, make_strategy, outcome

from hero_flwr import aliases, trees
from hero_flwr.carriers import Arrays
from hero_flwr.clients.glfc import GLFCClient
from hero_flwr.methods import fedavg
from hero_flwr.strategies.families.distillation import DistillationFedAvg
from hero_flwr.strategies.mfcl import MFCL

NOTE = Arrays.of(value=1)


def module(path):
    return import_module(f"hero_flwr.{path}")


def like(strategy, cls):
    """A new strategy of the class `cls`, with the settings of `strategy` and two trained classes."""
    made = cls(strategy._context)
    made.setup()
    made.trained[:2] = True
    return made


def test_an_old_path_gives_the_module_itself():
    assert [old for old, new in aliases.MODULES.items() if module(old) is not module(new)] == []


def test_an_old_name_gives_the_object_itself():
    for path, names in aliases.NAMES.items():
        for old, target in names.items():
            new_path, _, new = target.partition(":")
            assert getattr(module(path), old) is getattr(module(new_path), new), f"{path}:{old}"


def test_every_form_of_import_works_in_a_new_process():
    program = """
import sys
from hero_flwr.methods.adapting import AdapterSettings
from hero_flwr.methods.fedgh import PrototypeFittingSettings
assert "torch" not in sys.modules
import hero_flwr.training.subspaces
from hero_flwr.training import pool
from hero_flwr.clients.taught import TaughtClient
print(hero_flwr.training.subspaces.__name__, pool.Stretch.__name__, TaughtClient.__name__)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert done.stdout.split() == ["hero_flwr.methods.fot.subspaces", "PixelsToInputs", "DistillationClient"], done


def test_an_unknown_name_is_still_an_error():
    with pytest.raises(AttributeError, match="has no attribute 'Nothing'"):
        _ = module("training.layers").Nothing


def test_every_old_member_is_read_assigned_and_deleted_as_the_new_one():
    for path, classes in aliases.MEMBERS.items():
        for class_name, names in classes.items():
            instance = object.__new__(getattr(module(path), class_name))
            for old, new in names.items():
                setattr(instance, old, NOTE)
                assert vars(instance) == {new: NOTE}
                assert getattr(instance, old) is NOTE
                delattr(instance, old)
                assert vars(instance) == {}


def test_an_old_name_calls_the_override_of_a_built_in_subclass():
    strategy = server("mfcl")
    assert strategy.prepare_lesson().keys() == {"teacher", "known", "generator"}
    assert DistillationFedAvg.prepare_lesson(strategy).keys() == {"teacher", "known"}


class Old(MFCL):
    def prepare_lesson(self):
        return {**super().prepare_lesson(), "old": NOTE}


class OldOnOld(Old):
    def prepare_lesson(self):
        return {**super().prepare_lesson(), "second": NOTE}


class NewOnOld(Old):
    def prepare_teacher(self):
        return {**super().prepare_teacher(), "new": NOTE}


class OldOnNew(NewOnOld):
    def prepare_lesson(self):
        return {**NewOnOld.prepare_lesson(self), "second": NOTE}


class Inheriting(Old):
    pass


class Mixin:
    def prepare_lesson(self):
        return {**super().prepare_lesson(), "mixin": NOTE}


class Mixed(Mixin, MFCL):
    pass


class OldAndMixed(Mixin, MFCL):
    def prepare_lesson(self):
        return {**super().prepare_lesson(), "old": NOTE}


class OldBase(DistillationFedAvg):
    def prepare_lesson(self):
        return {**super().prepare_lesson(), "old": NOTE}


class BuiltInOnOld(MFCL, OldBase):
    pass


@pytest.mark.parametrize(
    ("cls", "added"),
    [
        (Old, {"old"}),
        (OldOnOld, {"old", "second"}),
        (NewOnOld, {"old", "new"}),
        (OldOnNew, {"old", "new", "second"}),
        (Inheriting, {"old"}),
        (Mixed, {"mixin"}),
        (OldAndMixed, {"old", "mixin"}),
        (BuiltInOnOld, {"old"}),
    ],
)
def test_the_library_calls_a_hook_that_is_overridden_under_its_old_name(cls, added):
    strategy = like(server("mfcl"), cls)
    strategy.end_stage()
    assert strategy.lesson.keys() == strategy.prepare_lesson().keys() == {"teacher", "known", "generator", *added}


def test_the_library_calls_a_hook_that_is_assigned_under_its_old_name():
    strategy = like(server("mfcl"), Old)
    original = strategy.prepare_lesson
    strategy.prepare_lesson = lambda: {**original(), "assigned": NOTE}
    strategy.end_stage()
    assert strategy.teacher_carriers.keys() == {"teacher", "known", "generator", "old", "assigned"}


def test_a_users_client_keeps_its_old_hook_and_its_whole_kernels():
    class Doubling(GLFCClient):
        def taught_loss(self, *arguments):
            return 2 * super().taught_loss(*arguments)

    plain, doubling = map(object.__new__, (GLFCClient, Doubling))
    plain.settings = doubling.settings = module("methods.glfc").GLFCSettings()
    arguments = torch.tensor(1.0), torch.zeros(1, 2), torch.ones(1, 2), None
    assert doubling.loss_with_teacher(*arguments) == 2 * plain.loss_with_teacher(*arguments)
    assert (GLFCClient.crops_kernels, Doubling.crops_kernels) == (True, False)


@pytest.mark.parametrize("cls", [MFCL, Old])
def test_a_checkpoint_with_an_old_key_restores_the_teacher(cls):
    before = like(server("mfcl"), cls)
    before.end_stage()
    stored = {name.replace("teacher_carriers", "lesson"): value for name, value in before.state_dict().items()}
    after = like(before, cls)
    after.load_state_dict(trees.loads(trees.dumps(stored), Path("checkpoint")))
    assert "teacher" in after.configure(0)
    assert trees.dumps(after.state_dict()) == trees.dumps(before.state_dict())


def test_a_key_is_migrated_only_for_the_class_that_renamed_it():
    state = {"agreed": np.ones(2), "lesson": 3}
    assert list(aliases.migrated(make_strategy("feddbe"), state)) == ["consensus_mean", "lesson"]
    assert list(aliases.migrated(make_strategy("fedavg"), state)) == ["agreed", "lesson"]


class Released(module("strategies.teaching").TeachingFedAvg):
    def prepare_lesson(self):
        return {**super().prepare_lesson(), "count": Arrays.of(value=len(self.lesson))}


class Current(DistillationFedAvg):
    def prepare_teacher(self):
        return {**super().prepare_teacher(), "count": Arrays.of(value=len(self.teacher_carriers))}


RELEASED = replace(fedavg.METHOD, strategy=Released, client="hero_flwr.clients.taught:TaughtClient")
CURRENT = replace(fedavg.METHOD, strategy=Current, client="hero_flwr.clients.families.distillation:DistillationClient")


def test_a_method_written_with_the_old_names_runs_like_one_with_the_new(run):
    old, new = (run(name, method__name=f"{__file__}:{name}", stream__tasks=3) for name in ("RELEASED", "CURRENT"))
    assert "count" in set(old.traffic["carrier"])
    assert outcome(old.folder) == outcome(new.folder)


def test_a_moved_class_keeps_its_stored_name():
    parts = module("training.decomposition").TaskParts({}, {}, {}, {}, {}, [0, 1], 0)
    stored = trees.dumps(parts)
    assert b'"object": ["TaskParts"' in stored
    assert trees.loads(stored, Path("state")) == parts
