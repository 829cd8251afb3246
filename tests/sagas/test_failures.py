"""Every way in which a step can end leaves the run in a defined, visible state."""

import json
import time
from datetime import datetime

import pytest

from tests.support.lab import assert_at_rest, calls, notes, script
from tests.support.stack import eventually, new_id


@pytest.mark.parametrize("steps", ["a", "ab", "abc"])
def test_a_failure_at_each_step_undoes_it_and_every_earlier_one_newest_first(lab, steps):
    run = script(lab, **{steps[-1]: "rollback"})

    run.until("ROLLED_BACK")

    assert calls(run) == [*steps, *(f"undo_{step}" for step in reversed(steps))]
    assert_at_rest(run)


def test_an_undo_gets_a_key_of_its_own_its_steps_key_and_the_result_if_there_was_one(lab):
    run = script(lab, b=["error", "rollback"])

    run.until("ROLLED_BACK")

    a, b, b_again, undo_b, undo_a = notes(run)
    assert b["key"] == b_again["key"] == undo_b["step_key"]
    assert a["key"] == undo_a["step_key"]
    assert len({a["key"], b["key"], undo_a["key"], undo_b["key"]}) == 4
    assert (undo_b["result"], undo_a["result"]) == (None, "a-ok")


def test_a_fix_to_what_the_failed_step_read_undoes_it_with_the_old_value_and_gives_it_a_new_key(lab):
    run = script(lab, b=["fix", "fix"])
    run.until("PENDING_FIX")
    run.act("fix")
    run.until("PENDING_FIX")

    run.act("fix", patch={"colour": "blue"})

    run.until("COMPLETED")
    _, first, second, undo, third, _ = notes(run)
    assert [note["colour"] for note in (first, second, undo, third)] == ["red", "red", "red", "blue"]
    assert first["key"] == second["key"] == undo["step_key"] != third["key"]


@pytest.mark.parametrize(
    ("faults", "status", "reason", "code"),
    [
        (["sub_fix"], "PENDING_FIX", "None left.", None),
        (["sub_rollback"], "ROLLED_BACK", "Stolen.", None),
        (["empty"], "PENDING_FIX", "NeedsFix", None),
        (["huge"], "PENDING_FIX", "é?é?", None),
        (["huge_error"] * 2, "PENDING_FIX", "ValueError: xxx", None),
        (["unprintable"] * 2, "PENDING_FIX", "Unprintable", None),
        (["exit"] * 2, "PENDING_FIX", "SystemExit", None),
        (["too_large"], "PENDING_FIX", "too large", "RESULT_TOO_LARGE"),
        (["not_json"], "PENDING_FIX", "not JSON", "RESULT_NOT_JSON"),
        (["nan"], "PENDING_FIX", "not JSON", "RESULT_NOT_JSON"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_an_odd_error_or_result_shows_in_the_run(lab, faults, status, reason, code):
    run = script(lab, b=faults)

    found = run.until(status)

    assert reason in found["reason"] and len(found["reason"]) <= 1000
    assert found["steps"][1]["code"] == code
    assert calls(run).count("b") == len(faults)
    if status == "PENDING_FIX":
        run.act("cancel", reason="Enough.")
        run.until("ROLLED_BACK")
    assert calls(run)[-2:] == ["undo_b", "undo_a"]


@pytest.mark.parametrize(("fault", "error"), [("hang", "Sandbox.Timedout"), ("crash", "Runtime.ExitError")])
def test_after_an_attempt_whose_end_nobody_saw_one_timeout_passes_before_the_undo(lab, fault, error):
    run = script(lab, "quick", b=fault)

    assert error in run.until("ROLLED_BACK")["reason"]

    assert calls(run) == ["a", "b", "undo_b", "undo_a"]
    failed_at = datetime.fromisoformat(run.events("STEP_FAILED")[0]["at"]).timestamp()
    assert int(notes(run)[2]["at"]) / 1e9 >= failed_at + 6.99
    assert_at_rest(run)


def test_a_throttled_step_waits_until_it_can_run(lab):
    function = {"FunctionName": lab.function("slow: step b")["FunctionName"]}
    lab.client("lambda").put_function_concurrency(**function, ReservedConcurrentExecutions=0)
    try:
        run = script(lab, "slow")
        assert "TooManyRequests" in eventually(lambda: run.events("CALL_DELAYED"))[0]["details"]["error"]
    finally:
        lab.client("lambda").delete_function_concurrency(**function)

    assert not run.until("COMPLETED")["steps"][1]["unsure"]
    assert (calls(run), run.events("STEP_FAILED")) == (["a", "b"], [])
    # This saga is on the express lane, which a step that may take 280 seconds does not fit in.
    assert "Express" not in run.get()["execution_arn"]


def test_a_large_result_reaches_later_steps_and_clients_but_not_the_record_or_the_history(lab):
    run = script(lab, a="large", b="large")

    done = run.until("COMPLETED")

    assert notes(run)[1]["padding"] == len(done["steps"][1]["result"]["padding"]) == 200_000
    assert len(next(item for item in run.stored() if item["sk"] == "run")["doc"].value) < 2000
    assert done["steps"][0]["result"]["padding"][:40] not in json.dumps(run.history(), default=str)


def test_a_secret_that_a_step_prints_logs_raises_or_returns_is_masked(lab):
    secret = f"pass {new_id()}"
    run = script(lab, input={"secret": secret}, a=["leak", "card"])

    done = run.until("COMPLETED")

    assert notes(run)[2]["card"] == "4111111111111111"
    assert done["steps"][0]["result"] | {"padding": ""} == {"reference": "paid with ***", "card": "***", "padding": ""}
    assert run.events("STEP_FAILED")[0]["details"]["error"] == "ValueError: raised '***'"
    logs = eventually(lambda: "printed ***" in (text := "\n".join(lab.logs())) and text)
    assert all(f"{way} ***" in logs for way in ("logged", "kept", "lines", "child"))
    assert secret[5:] not in json.dumps([done, run.events(), run.history(), logs], default=str)


def test_a_retry_after_the_key_has_expired_is_a_rewind(lab):
    run = script(lab, "forgetful", a="fix")
    run.until("PENDING_FIX")
    time.sleep(3)

    run.act("fix")

    run.until("COMPLETED")
    first, undo, second = notes(run)
    assert calls(run) == ["a", "undo_a", "a"]
    assert first["key"] == undo["step_key"] != second["key"]
