"""An operator's day, in a real browser."""

import pytest

from tests.support.approvals import Cast
from tests.support.browser import DESKTOP, PHONE, assert_accessible, in_browser
from tests.support.console import new_user, sign_in
from tests.support.loans import held, released, start_loan
from tests.support.stack import Run, new_id


class Operator:
    def __init__(self, app, page):
        self.page, self.url, self.address = page, app.outputs["console_url"], new_user(app, "operator")
        sign_in(page, self.url, self.address)

    def sees(self, text):
        """Waits for the text, and checks the page at both widths."""
        self.page.locator("main").get_by_text(text).first.wait_for()
        for size in (DESKTOP, PHONE):
            self.page.set_viewport_size(size)
            assert_accessible(self.page)

    def find(self, run):
        self.page.get_by_role("searchbox").fill(f" {run.id} ")
        self.page.keyboard.press("Enter")
        self.page.get_by_role("heading", name=run.id, exact=True).wait_for()

    def follow(self, name):
        self.page.get_by_role("link", name=name).click()

    def press(self, name):
        self.page.get_by_role("button", name=name).click()

    def fill(self, label, text):
        self.page.get_by_label(label).first.fill(text)

    def did(self, run, event):
        self.page.get_by_text(f"by {self.address}").first.wait_for()
        return [each["actor"] for each in run.events(event)] == [self.address]


@pytest.fixture
def me(app, page):
    return Operator(app, page)


@in_browser
def test_an_operator_fixes_a_loan_cancels_another_and_finishes_its_stuck_undo(app, me):
    paused = start_loan(app, property_id="MISSING")
    other = start_loan(app, property_id="LOCKED_TITLE", loan_amount=900000)
    for run in (paused, other):
        run.until("PENDING_FIX")
    me.page.reload()
    me.sees("Runs that need a person")

    me.find(paused)
    me.follow("Fix and retry")
    me.fill("Property id", "P-7")
    me.press("Fix and retry")
    me.sees("This fix needs a rewind")
    assert me.page.locator("#plan li").all_inner_texts() == ["Perform title search"]
    me.press("Rewind and retry")
    # The page catches up by itself.
    me.page.locator(".heading").get_by_text("Completed").wait_for()
    assert me.did(paused, "FIX_APPLIED")
    assert paused.events("FIX_APPLIED")[0]["details"]["patch"] == {"property_id": "P-7"}

    me.find(other)
    me.follow("Cancel run")
    me.fill("Reason", "<b>Withdrawn</b>")
    promised = me.page.locator("#plan li").all_inner_texts()
    me.press("Cancel run")
    me.sees("Undo is stuck")
    assert me.page.get_by_text("<b>Withdrawn</b>").count()
    assert me.page.get_by_role("link", name="Cancel run").count()
    me.follow("Mark as done by hand")
    me.fill("Reason", "Released by phone.")
    me.press("Mark as done by hand")
    other.until("ROLLED_BACK")
    assert me.did(other, "CANCEL_REQUESTED") and me.did(other, "UNDO_RESOLVED")
    undone = [event["step"] for event in other.events("UNDO_COMPLETED", "UNDO_RESOLVED")]
    assert [name.lower().replace(" ", "_") for name in promised] == undone
    assert (held(other), released(other)[-2:]) == (["title"], ["appraiser", "bureau"])

    me.press("Sign out")
    me.page.get_by_text("You have signed out").wait_for()
    assert_accessible(me.page)
    me.page.goto(me.url)
    me.page.get_by_label("Password").wait_for()


@in_browser
def test_an_operator_starts_an_approval_with_a_file_and_reassigns_it(app, me):
    cast, run, content = Cast(app), Run(app, "document", new_id()), bytes(range(256)) + b"\r\n--\n\r"
    me.page.goto(f"{me.url}/start/document")
    me.sees("Level 3")
    for label, text in {"Run id": run.id, "Title": "Größe", "Submitter": cast.ana, "Approvers": cast.ben}.items():
        me.fill(label, text)
    me.fill("Sla", "90")
    me.page.get_by_label("Document").set_input_files({"name": "予算.bin", "mimeType": "a/b", "buffer": content})
    me.press("Start a run")
    me.sees("Decision due")
    stored = run.get()["document"]
    assert (stored["filename"], run.get()["input"]["sla_seconds"]) == ("予算.bin", 5400)
    assert app.client("s3").get_object(Bucket=stored["bucket"], Key=stored["key"])["Body"].read() == content

    me.follow("Reassign")
    me.page.get_by_label("From").select_option(cast.ben)
    me.page.get_by_label("To", exact=True).fill(cast.cho.upper())
    me.fill("Reason", "On leave.")
    me.press("Reassign")
    assert me.did(run, "REASSIGNED")
    assert run.get()["waiting_for"] == [cast.cho]


@in_browser
def test_a_bulk_retry_shows_a_preview_and_its_progress_and_a_signal_ends_a_wait(deployed, page):
    app = deployed("console")
    me, runs = Operator(app, page), [app.start("parcel", {}) for _ in range(3)]
    for run in runs:
        run.until("PENDING_FIX")
    me.page.goto(f"{me.url}/runs/parcel?status=pending+fix&step=ship")
    me.sees(runs[0].id)
    # On a phone the chosen filters may have scrolled out of sight.
    assert me.page.get_by_text("Saga runs in Pending fix at Ship").count()
    me.follow("Retry all paused")
    me.sees("Nothing has changed yet")
    me.press("Retry 3 runs")
    me.page.get_by_role("heading", name="Bulk retry").wait_for()
    me.follow("Bulk actions")
    me.sees("Pending fix at Ship")
    me.follow("Bulk retry")
    me.sees("Skipped")
    me.page.locator(".heading").get_by_text("Finished").wait_for()
    for run in runs:
        run.until("WAITING")
        assert [event["actor"] for event in run.events("FIX_APPLIED")] == [me.address]

    me.find(runs[0])
    me.follow("Send a signal")
    me.page.get_by_label("Name").select_option("delivered")
    me.press("Send a signal")
    runs[0].until("COMPLETED")


@pytest.mark.xdist_group("demo-table")
def test_an_operator_releases_a_lease(app, me):
    run = app.start("capacity", {"target": "demo-table-writes", "value": 9, "duration_seconds": 600})
    run.until("ACTIVE")
    me.find(run)
    me.sees("Baseline")
    assert not me.page.get_by_role("link", name="Delete").count()
    me.follow("Release now")
    me.press("Release now")
    run.until("REVERTED")
    me.page.get_by_role("img", name="The target's value over time: 1, then 9, then 1").wait_for()
    assert me.did(run, "LEASE_RELEASED")


@in_browser
def test_an_effect_is_left_in_place_or_an_undo_repeated_only_with_a_tick(deployed, page):
    app = deployed("console")
    paused, recalled = app.start("gift", {"amount": 13}), app.start("gift", {"amount": 5, "recalled": True})
    me = Operator(app, page)
    paused.until("PENDING_FIX")

    me.find(paused)
    me.follow("Cancel run")
    me.sees("'post' has taken effect and has no undo")
    me.fill("Reason", "Not wanted")
    me.press("Cancel run")
    assert not paused.events("CANCEL_REQUESTED")
    me.page.get_by_label("I accept this").check()
    me.press("Cancel run")
    me.sees("Undo is stuck")
    me.follow("Fix and retry")
    me.fill("Amount", "12")
    me.press("Fix and retry")
    me.sees("so it may be done twice")
    assert not paused.events("FIX_APPLIED")
    me.page.get_by_label("I accept this").check()
    me.press("Fix and retry")
    me.sees("Left in place: the effect of")

    recalled.until("ROLLBACK_PENDING_FIX", step="post")
    me.find(recalled)
    me.follow("Fix and retry")
    me.page.get_by_label("Which way").select_option("Finish the run instead")
    me.press("Fix and retry")
    me.sees("Rollback abandoned")
