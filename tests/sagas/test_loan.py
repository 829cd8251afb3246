"""The loan on the deployed stack, judged by the vendors' ledger."""

import json
import time

import pytest

from tests.support.loans import STEPS, VENDORS, held, ledger, released, start_loan
from tests.support.stack import eventually, new_id


def test_a_clean_loan_holds_one_effect_with_each_vendor_and_enters_one_state_a_step(app):
    run = start_loan(app)

    done = run.until("COMPLETED")

    assert (held(run), released(run)) == (VENDORS, [])
    assert run.story() == [("RUN_STARTED", None), *(("STEP_COMPLETED", step) for step in STEPS), ("RUN_ENDED", None)]
    assert run.states_entered() == [f"step {step}" for step in STEPS]
    assert (done["ended"], done["step"], done["reason"]) == (True, None, None)
    assert done["input"]["loan_amount"] == "400000.50"
    assert done["steps"][2]["result"]["vendor"] == "appraiser"
    (item,) = run.stored()
    assert "due" not in item


def test_a_rollback_from_the_last_step_undoes_it_too_and_goes_straight_through_the_undos(app):
    run = start_loan(app, applicant_name="FUNDING_RECALLED Example")

    done = run.until("ROLLED_BACK")

    assert (held(run), released(run)) == ([], VENDORS[::-1])
    assert run.states_entered() == [*(f"step {s}" for s in STEPS), *(f"undo {s}" for s in STEPS[:0:-1]), "Finish"]
    assert done["steps"][5]["code"] == "FUNDING_RECALLED"
    assert run.steps_of("UNDO_COMPLETED") == STEPS[:0:-1]


def test_after_a_sanctions_match_the_applicant_is_told_once_and_not_why(app):
    address = f"{new_id()}@example.com"
    run = start_loan(app, ssn="999-12-3456", applicant_email=f"  {address.upper()} ")

    assert "sanctions" in run.until("ROLLED_BACK")["reason"]

    assert (held(run), released(run)) == ([], VENDORS[3::-1])
    run.finished_execution()
    (mail,) = app.mail(address)
    assert run.id in mail["BodyText"]
    assert "sanction" not in json.dumps(mail).lower()
    assert "due" not in run.stored()[0]


def test_a_booking_whose_response_was_lost_is_cancelled(app):
    run = start_loan(app, property_address="9 LOST_RESPONSE Road")

    run.until("ROLLED_BACK")

    assert (held(run), released(run)) == ([], ["appraiser", "bureau"])
    (booking,) = [item for item in ledger(run) if item["vendor"] == "appraiser"]
    assert booking["held_calls"] == 4


def test_a_flaky_vendor_is_retried_and_books_once(app):
    run = start_loan(app, property_address="2 Flaky Lane")

    run.until("COMPLETED")

    assert held(run) == VENDORS
    assert [event["details"]["attempt"] for event in run.events("STEP_FAILED")] == [1, 2]


PAUSES = [
    ({"employer_name": "UNKNOWN_EMPLOYER"}, {"employer_name": "Example Works"}, 0),
    ({"annual_income": 0}, {"annual_income": 120000}, 0),
    ({"ssn": "000-00-0000"}, {"ssn": "123 45 6789"}, 1),
    ({"property_address": "INVALID_ADDRESS"}, {"property_address": "3 Example Street"}, 2),
    ({"property_id": "MISSING"}, {"property_id": "P-7"}, 3),
    ({"loan_amount": 600000}, {"down_payment": 120000}, 4),
]


@pytest.mark.parametrize(("fault", "patch", "index"), PAUSES)
def test_a_fix_resumes_at_the_failed_step(app, fault, patch, index):
    run = start_loan(app, **fault)
    paused = run.until("PENDING_FIX", step=STEPS[index])
    assert paused["steps"][index]["code"] and paused["steps"][index]["hint"]

    assert run.act("fix", patch=patch)["status"] != "PENDING_FIX"

    run.until("COMPLETED")
    assert held(run) == VENDORS
    assert run.steps_of("STEP_COMPLETED") == STEPS
    assert not run.events("ROLLBACK_STARTED")


@pytest.mark.parametrize(("fault", "index"), [(fault, index) for fault, _, index in PAUSES[1:]])
def test_a_cancel_while_paused_undoes_the_failed_step_and_every_earlier_one(app, fault, index):
    run = start_loan(app, **fault)
    run.until("PENDING_FIX")

    run.act("cancel", reason="The buyer withdrew.")

    assert run.until("ROLLED_BACK")["reason"] == "The buyer withdrew."
    assert (held(run), released(run)) == ([], VENDORS[:index][::-1])
    assert run.steps_of("CANCEL_REQUESTED") == [STEPS[index]]


@pytest.mark.parametrize(
    ("fault", "step", "vendor"),
    [
        ({"property_address": "4 SLOW Street"}, "order_appraisal", "appraiser"),
        ({"applicant_name": "SLOW_FUNDING Example"}, "close_loan", "funder"),
    ],
)
def test_a_cancel_lets_the_step_in_flight_settle_and_then_undoes_it(app, fault, step, vendor):
    run = start_loan(app, **fault)
    eventually(lambda: vendor in held(run))

    run.act("cancel", reason="Changed our mind.")

    run.until("ROLLED_BACK")
    assert (held(run), released(run)) == ([], VENDORS[VENDORS.index(vendor) :: -1])
    assert run.story().index(("STEP_COMPLETED", step)) < run.story().index(("UNDO_COMPLETED", step))


def test_raising_the_income_at_underwriting_needs_a_rewind_and_verifies_it_again(app):
    run = start_loan(app, annual_income=50000)
    run.until("PENDING_FIX", step="underwrite")

    refused = run.post("fix", patch={"annual_income": 150000})
    assert refused.status == 409
    assert "verify_income" in refused.detail and "rewind" in refused.detail
    assert run.get()["input"]["annual_income"] == "50000"

    assert run.act("fix", patch={"annual_income": 150000}, rewind=True)["status"] == "COMPENSATING"

    done = run.until("COMPLETED")
    assert done["steps"][0]["result"] == {"verified_income": "150000"}
    assert (held(run), released(run)) == (VENDORS, VENDORS[3::-1])
    assert not run.events("ROLLBACK_STARTED")


def stuck_on_the_title(app):
    run = start_loan(app, property_id="LOCKED_TITLE", ssn="999-00-1111")
    run.until("ROLLBACK_PENDING_FIX", step="perform_title_search")
    time.sleep(1)
    assert (held(run), released(run)) == (VENDORS[:3], ["underwriter"])
    return run


def test_a_stuck_undo_holds_the_older_ones_until_it_is_patched(app):
    run = stuck_on_the_title(app)
    run.act("fix")
    eventually(lambda: len(run.events("UNDO_FAILED")) == 2)
    assert "does not read employer_name" in run.post("fix", patch={"employer_name": "Other"}).detail

    run.act("fix", patch={"property_id": "P-100"}, accept=["perform_title_search"])

    assert run.until("ROLLED_BACK")["input"]["property_id"] == "LOCKED_TITLE"
    assert (held(run), released(run)) == ([], VENDORS[3::-1])


def test_a_stuck_undo_that_was_done_by_hand_is_not_called_again(app):
    run = stuck_on_the_title(app)
    assert run.act("cancel", reason="Too late to matter.")["status"] == "ROLLBACK_PENDING_FIX"
    assert "reason is required" in run.post("resolve").detail

    run.act("resolve", reason="Released by phone.", step="perform_title_search")

    run.until("ROLLED_BACK")
    assert (held(run), released(run)) == (["title"], ["underwriter", "appraiser", "bureau"])
    (event,) = run.events("UNDO_RESOLVED")
    assert (event["step"], event["details"]["reason"]) == ("perform_title_search", "Released by phone.")
    assert event["actor"].startswith("arn:aws:iam::")
    assert len(run.events("UNDO_FAILED")) == 1


def test_an_undo_that_keeps_failing_is_retried_and_then_stuck(app):
    run = start_loan(app, property_address="5 APPRAISER_OFFLINE Way", property_id="MISSING")
    run.until("PENDING_FIX")
    run.act("cancel", reason="No title.")
    run.until("ROLLBACK_PENDING_FIX", step="order_appraisal")
    assert held(run) == ["bureau", "appraiser"]

    run.act("fix", patch={"property_address": "5 Example Way"}, accept=["order_appraisal"])

    run.until("ROLLED_BACK")
    assert (held(run), released(run)) == ([], ["title", "appraiser", "bureau"])


def test_no_full_ssn_appears_in_a_reply_trail_log_mail_or_history(app):
    address = f"{new_id()}@example.com"
    run = start_loan(app, ssn="000-00-0000", applicant_email=address, applicant_name="Ana 999-73-1846")
    run.until("PENDING_FIX")
    replies = [
        run.post("fix", patch={"ssn": "999-73-18460"}),
        run.post("fix", patch={"ssn": 999731846}),
        run.post("fix", patch={"ssn": "999-73-1846"}),
    ]
    assert [reply.status for reply in replies] == [422, 422, 202]
    done = run.until("ROLLED_BACK")
    run.finished_execution()

    seen = [done, run.events(), run.history(), app.mail(address), app.logs(), [reply.text for reply in replies]]
    seen.append(app.request("GET", "/v1/workflows/loan/runs").text)

    assert all(seen)
    assert done["input"]["ssn"] == "***"
    assert "999731846" not in json.dumps(seen, default=str).replace("-", "")
