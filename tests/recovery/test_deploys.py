"""A second deploy changes the steps of sagas that have live runs."""

import shutil

import pytest

from amends.local.stack import LocalStack
from tests.support.deployments import ROOT
from tests.support.lab import assert_at_rest, calls, notes, script
from tests.support.stack import Stack

pytestmark = pytest.mark.xdist_group("deploys")

HEAD = """
from dataclasses import dataclass, field
from lab_steps import Faults, act, a, c, undo_a, undo_c
from amends import Context, Saga, Step

@dataclass
class Script:
    faults: Faults = field(default_factory=dict)
    secret: str = ""

def b(faults: Faults, ctx: Context): return act("b", faults, ctx)
def undo_b(faults: Faults, ctx: Context): act("undo_b", faults, ctx)

A, B, C = Step(a, undo=undo_a), Step(b, undo=undo_b), Step(c, undo=undo_c)
"""
BEFORE = """
renamed = Saga("renamed", input=Script, steps=[A, B])
removed = Saga("removed", input=Script, steps=[A, B])
added = Saga("added", input=Script, steps=[A, B])
reordered = Saga("reordered", input=Script, steps=[A, B, C])
"""
AFTER = """
first = Step(a, undo=undo_a, name="first", renamed_from="a")
renamed = Saga("renamed", input=Script, steps=[first, B], compensate_on_cancel=False)
removed = Saga("removed", input=Script, steps=[B])
added = Saga("added", input=Script, steps=[A, C, B])
reordered = Saga("reordered", input=Script, steps=[B, A, C])
"""
TAIL = "SAGAS = [renamed, removed, added, reordered]"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Runs that were paused under the first deploy, after the second."""
    folder = shutil.copytree(ROOT / "tests/apps/lab", tmp_path_factory.mktemp("deploys") / "app")
    (folder / "node_modules").symlink_to(ROOT / "node_modules")
    (folder / "lab_sagas.py").write_text(HEAD + BEFORE + TAIL)
    with LocalStack(folder, app="python app.py") as local:
        stack = Stack(local.outputs)
        runs = {
            "renamed": script(stack, "renamed", b=["fix", "rollback"]),
            "cancelled": script(stack, "renamed", b="fix", undo_b="fix"),
            "removed": script(stack, "removed", b="fix"),
            "added later": script(stack, "added", a="fix"),
            "added earlier": script(stack, "added", b="fix"),
            "reordered": script(stack, "reordered", c=["fix", "rollback"]),
        }
        for run in runs.values():
            run.until("PENDING_FIX")
        runs["cancelled"].act("cancel", reason="Stop.")
        runs["cancelled"].until("ROLLBACK_PENDING_FIX")
        (folder / "lab_sagas.py").write_text(HEAD + AFTER + TAIL)
        local.deploy()
        yield runs


def test_a_renamed_step_is_undone_with_its_old_key(runs):
    run = runs["renamed"]

    run.act("fix")

    run.until("ROLLED_BACK")
    assert calls(run) == ["a", "b", "b", "undo_b", "undo_a"]
    assert notes(run)[0]["key"] == notes(run)[-1]["step_key"]
    assert run.steps_of("UNDO_COMPLETED") == ["b", "first"]
    assert_at_rest(run)


def test_switching_compensation_off_does_not_change_a_cancel_that_was_accepted(runs):
    run = runs["cancelled"]

    run.act("fix")

    run.until("ROLLED_BACK")
    assert calls(run)[-2:] == ["undo_b", "undo_a"]


def test_the_undo_of_a_removed_step_is_never_skipped(runs):
    run = runs["removed"]
    assert "'a' has run, but it is no longer deployed" in run.post("fix").detail

    run.act("cancel", reason="Stop.")

    assert "renamed_from='a'" in run.until("ROLLBACK_PENDING_FIX", step="a")["reason"]
    run.act("resolve", reason="Undone by hand.", step="a")
    run.until("ROLLED_BACK")
    assert calls(run) == ["a", "b", "undo_b"]


def test_a_step_added_ahead_of_a_run_is_run(runs):
    run = runs["added later"]

    run.act("fix")

    run.until("COMPLETED")
    assert calls(run) == ["a", "a", "c", "b"]


def test_a_step_added_behind_a_run_is_not_skipped(runs):
    run = runs["added earlier"]
    assert "'c' now comes before 'b'" in run.post("fix").detail

    run.act("fix", rewind=True)

    run.until("COMPLETED")
    assert calls(run) == ["a", "b", "undo_b", "c", "b"]


def test_reordered_steps_are_undone_in_the_order_in_which_they_ran(runs):
    run = runs["reordered"]

    run.act("fix")

    run.until("ROLLED_BACK")
    assert calls(run) == ["a", "b", "c", "c", "undo_c", "undo_b", "undo_a"]
