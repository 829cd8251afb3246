"""Races and crashes that need one exact order of events."""

import json

import pytest
from moto.ses.models import ses_backends

from amends.core import driving
from amends.runtime import aws, executions, reconciler, table
from tests.handlers.trip import CALLS, DURING

CANCEL = {"reason": "Stop."}


def once(event, action):
    events = aws.client("dynamodb").meta.events

    def handler(**_):
        events.unregister(event, handler)
        return action()

    events.register_first(event, handler)


def test_a_clean_step_reads_once_writes_once_and_changes_no_index(bench):
    execution, operations = bench.start(), []
    before = table.to_item(bench.run())
    aws.client("dynamodb").meta.events.register("before-call.*.*", lambda model, **_: operations.append(model.name))
    bench.now += 1

    assert bench.enter(execution, "step check", next="step flight") == {}

    assert operations == ["GetItem", "PutItem"]
    after = table.to_item(bench.run())
    assert {name for name in before if before[name] != after[name]} == {"doc", "stamp", "format"}


def test_a_cancel_that_lands_on_the_final_write_still_rolls_back(bench):
    execution, answers = bench.start(), []
    cancel = lambda: answers.append(bench.request("POST", "/t/cancel", CANCEL)[0])  # noqa: E731
    DURING["hotel"] = lambda: once("before-call.dynamodb.PutItem", cancel)

    bench.drive(execution)

    assert (answers, bench.run().status) == ([202], "ROLLED_BACK")
    assert CALLS == ["check", "flight", "hotel", "undo_hotel", "undo_flight"]


def test_a_step_that_was_cleared_but_not_yet_called_is_not_called_after_a_cancel(bench):
    execution = bench.start()
    bench.enter(execution, "step check", next="step flight")
    bench.request("POST", "/t/cancel", CANCEL)

    assert bench.enter(execution, "step flight", next="step hotel", back="undo flight") == "Rollback"

    assert CALLS == ["check"]


def test_a_cancel_with_nothing_to_undo_ends_once_whatever_timers_and_cancels_follow(bench):
    execution = bench.start(city="Atlantis")
    bench.drive(execution)

    status, reply = bench.request("POST", "/t/cancel", CANCEL)
    assert (status, reply["run"]["status"]) == (202, "ROLLED_BACK")
    for _ in range(2):
        assert bench.request("POST", "/t/cancel", CANCEL)[0] == 409
        assert bench.drive(execution) == {"next": "Done"}
        bench.reconcile(after=31 * 86400)

    assert bench.trail()[-3:] == ["CANCEL_REQUESTED", "ROLLBACK_STARTED", "RUN_ENDED"]
    assert (bench.run().due, bench.run().driver.token) == (None, None)


def test_a_crash_between_storing_a_cancel_and_waking_a_run_that_waits_with_no_timer_is_repaired(bench):
    execution = bench.start(city="Full")
    assert bench.drive(execution)["seconds"] > 3600
    bench.down = {"SendTaskSuccess"}
    assert bench.request("POST", "/t/cancel", CANCEL)[0] == 202
    bench.down = set()

    bench.reconcile(after=driving.GRACE + 1)

    assert bench.woken == [f"token of {execution}"]
    bench.drive(execution)
    assert (bench.run().status, CALLS[-2:]) == ("ROLLED_BACK", ["undo_hotel", "undo_flight"])


def test_a_request_between_settling_and_storing_the_token_is_not_lost(bench):
    execution = bench.start(city="Atlantis")
    bench.enter(execution, "step check")
    route = bench.enter(execution, "Settle")
    bench.request("POST", "/t/fix", {"patch": {"city": "Oslo"}})

    bench.enter(execution, "Wait", token="late", previous=route)

    assert bench.woken == ["late"]


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_conditional_write_that_landed_but_was_retried_by_the_sdk_counts_once(bench, overtaken):
    bench.drive(bench.start(city="Full"))

    def lose_the_answer():
        if overtaken:
            bench.request("POST", "/t/cancel", CANCEL)
        return 0

    once("needs-retry.dynamodb.PutItem", lose_the_answer)
    status, reply = bench.request("POST", "/t/fix")

    assert (status, reply["duplicate"], bench.trail().count("FIX_APPLIED")) == (202, False, 1)
    assert bool(bench.run().cancel) == overtaken


def test_a_start_that_landed_but_was_retried_by_the_sdk_is_still_a_new_run(bench):
    once("needs-retry.dynamodb.PutItem", lambda: 0)

    assert bench.start() == bench.run().driver.execution


def test_a_redrive_during_a_slow_undo_makes_no_second_worker(bench):
    execution = bench.start(city="Full")
    bench.drive(execution)
    bench.request("POST", "/t/cancel", CANCEL)

    def redrive():
        assert bench.enter(execution, "undo hotel", redrives=1) == "Reroute"
        assert bench.enter(execution, "Settle", redrives=1) == {"next": "Done"}
        assert bench.latest != execution
        assert bench.drive(bench.latest) | {"moves": 0} == {"next": "Wait", "seconds": 30, "moves": 0}
        CALLS.append("the first worker ends")

    DURING["undo_hotel"] = redrive
    assert bench.drive(execution) == {"next": "Done"}
    bench.now += 30
    bench.drive(bench.latest)

    assert CALLS[3:] == ["undo_hotel", "the first worker ends", "undo_hotel", "undo_flight"]
    assert bench.trail().count("UNDO_COMPLETED") == 2


def test_a_run_whose_execution_never_started_is_started(bench):
    bench.down = {"StartExecution"}
    assert bench.start() is None
    bench.down = set()

    assert (bench.reconcile(after=1), bench.reconcile(after=driving.GRACE)) == (0, 1)

    bench.drive(bench.latest)
    assert (bench.run().status, CALLS) == ("COMPLETED", ["check", "flight", "hotel"])


@pytest.mark.parametrize(
    ("status", "outcome"), [("FAILED", "COMPLETED"), ("RUNNING", "COMPLETED"), ("ABORTED", "PENDING_FIX")]
)
def test_a_dead_execution_whose_status_event_was_lost_is_found_by_the_due_index(bench, status, outcome):
    dead = bench.start()
    bench.enter(dead, "step check")
    bench.statuses[dead] = status

    bench.reconcile(after=driving.GRACE + 1)
    assert bench.latest == dead
    bench.reconcile(after=30)
    bench.now += 30
    bench.drive(bench.latest)

    assert bench.run().status == outcome
    assert bench.enter(dead, "step flight") == "Reroute"
    assert CALLS.count("flight") == (outcome == "COMPLETED")


def test_executions_that_keep_dying_are_replaced_a_few_times_and_then_the_run_pauses(bench):
    bench.start()
    for _ in range(10):
        detail = {"executionArn": bench.latest, "status": "FAILED", "input": json.dumps(bench.started[bench.latest])}
        reconciler.execution_ended(detail)

    assert (len(bench.started), bench.run().status) == (1 + driving.MAX_TAKEOVERS, "PENDING_FIX")
    bench.now += 30
    bench.request("POST", "/t/fix")
    bench.drive(bench.latest)
    assert bench.run().status == "COMPLETED"


def test_an_execution_hands_over_before_it_is_a_year_old(bench):
    old = bench.start(city="Full")
    bench.drive(old)
    bench.request("POST", "/t/cancel", CANCEL)
    bench.now += driving.MAX_AGE

    assert bench.drive(old) == {"next": "Done"}

    assert CALLS[-1] == "hotel"
    bench.drive(bench.latest)
    assert bench.run().status == "ROLLED_BACK"


def test_a_run_that_cannot_be_read_holds_up_no_other(bench):
    bench.down = {"StartExecution"}
    bench.start("bad")
    table.call("put_item", Item=table.to_item(bench.run("bad")) | {"format": {"N": "99"}})
    bench.now += 1
    bench.start("good")
    bench.down = set()

    assert (bench.reconcile(after=driving.GRACE + 1), bench.reconcile(after=1)) == (2, 0)

    assert [ticket["id"] for ticket in bench.started.values()] == ["good"]
    assert "newer version" in bench.request("GET", "/bad")[1]["detail"]


def test_mail_that_fails_does_not_hold_the_run_shows_and_is_sent_once_it_can_be(bench):
    execution = bench.start(city="Full", traveller="ana@example.com")
    bench.drive(execution)
    bench.request("POST", "/t/cancel", CANCEL)

    assert bench.drive(execution) == {"next": "Done"}

    (unsent,) = bench.request("GET", "/t/events")[1]["items"][-1]["details"]["unsent"]
    assert "not verified" in unsent["error"] and unsent["retrying"]
    aws.client("ses").verify_email_identity(EmailAddress="trips@example.com")
    assert (bench.reconcile(after=5), bench.reconcile(after=3600)) == (1, 0)
    (mail,) = ses_backends["123456789012"]["us-east-1"].sent_messages
    assert mail.destinations["ToAddresses"] == ["ana@example.com"]
    assert bench.request("GET", "/t")[1]["unsent"] == []


def test_a_delete_that_crashed_halfway_is_finished(bench):
    bench.drive(bench.start(city="x" * 5000))

    def crash():
        raise RuntimeError

    once("before-call.dynamodb.DeleteItem", crash)
    assert (bench.request("DELETE", "/t")[0], bench.request("GET", "/t")[0]) == (500, 404)

    bench.reconcile(after=driving.GRACE + 1)

    assert table.call("scan")["Items"] == []


def test_deleting_an_ended_run_does_not_silently_drop_its_mail(bench):
    execution = bench.start(city="Full", traveller="ana@example.com")
    bench.drive(execution)
    bench.request("POST", "/t/cancel", CANCEL)
    bench.drive(execution)

    status, problem = bench.request("DELETE", "/t")

    assert (status, "still has mail" in problem["detail"]) == (409, True)
    assert bench.request("DELETE", "/t?force=true")[0] == 204


def test_a_run_whose_machine_a_deploy_has_replaced_goes_on_with_the_new_one(bench):
    bench.drive(bench.start(city="Full"))
    executions.machines()["trip"] += "-new"
    bench.down = {"SendTaskSuccess", "DescribeExecution"}
    bench.request("POST", "/t/cancel", CANCEL)

    bench.reconcile(after=driving.GRACE + 1)

    assert ":trip-new:" in bench.latest
    bench.drive(bench.latest)
    assert bench.run().status == "ROLLED_BACK"


def test_a_last_write_by_a_stopped_executions_function_does_not_hide_the_stop(bench):
    execution = bench.start()
    once("before-call.dynamodb.PutItem", lambda: bench.enter(execution, "step check") and None)

    reconciler.execution_ended(
        {"executionArn": execution, "status": "ABORTED", "input": json.dumps(bench.started[execution])}
    )

    assert (CALLS, bench.run().status, bench.run().step) == (["check"], "PENDING_FIX", "flight")


def test_a_settle_that_outlives_its_state_does_not_drop_the_token_of_the_wait_after_it(bench):
    execution = bench.start(city="Full")
    bench.drive(execution)

    bench.enter(execution, "Settle", at="1970-01-01T00:00:01.500Z")

    bench.request("POST", "/t/cancel", CANCEL)
    assert bench.woken == [f"token of {execution}"]
