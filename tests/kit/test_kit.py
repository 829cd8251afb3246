"""The kit, as a user meets it."""

import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from amends.core.errors import Invalid
from amends.testing import Kit
from tests.support.approvals import link_in, visit

pytestmark = pytest.mark.xdist_group("kit")


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    return tmp_path_factory.mktemp("vendor")


@pytest.fixture(scope="module")
def amends(vendor):
    kit = Kit(Path(__file__).parents[1] / "apps/kit", app="python app.py", emulator_env={"VENDOR": str(vendor)})
    with ExitStack() as running:
        with pytest.MonkeyPatch.context() as machine, socket.create_server(("127.0.0.1", 0)) as proxy:
            # A developer's own settings must not get between the kit and its emulator.
            machine.setenv("AWS_PROFILE", "missing")
            machine.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
            for name in ("no_proxy", "NO_PROXY"):
                machine.delenv(name, raising=False)
            running.enter_context(kit)
        yield kit


@pytest.fixture
def invariant(vendor):
    def paid_for_what_was_shipped(run):
        entries = Counter(path.name.partition("-")[0] for path in vendor.glob(f"{run.id}/*"))
        assert entries["charge"] - entries["refund"] == (run.status == "COMPLETED")
        assert entries["parcel"] == (run.status == "COMPLETED" and run.workflow == "checkout")

    return paid_for_what_was_shipped


def test_a_sound_saga_passes_every_fault(amends, invariant):
    endings = []

    def check(run):
        invariant(run)
        endings.append(run.status)

    def pack(run):
        amends.client.signal(run.workflow, run.id, run.step)

    cases = amends.check_saga("checkout", dict, check, answer=pack)

    assert list(zip(cases, endings, strict=True)) == [
        ("no fault", "COMPLETED"),
        ("step charge fails before its effect", "ROLLED_BACK"),
        ("step charge fails after its effect", "ROLLED_BACK"),
        ("step charge is delivered twice", "COMPLETED"),
        ("step charge loses its answer, and its key expires", "COMPLETED"),
        ("step ship fails before its effect", "COMPLETED"),
        ("step ship fails after its effect", "COMPLETED"),
        ("step ship is delivered twice", "COMPLETED"),
        ("step ship loses its answer, and its key expires", "COMPLETED"),
        ("a cancel arrives before the first step", "ROLLED_BACK"),
        ("the wait for packed times out", "ROLLED_BACK"),
        ("a cancel arrives during the wait for packed", "ROLLED_BACK"),
        ("a cancel arrives after step charge", "ROLLED_BACK"),
        ("a cancel arrives after step ship", "COMPLETED"),
        ("undo charge fails before its effect", "ROLLED_BACK"),
        ("undo charge fails after its effect", "ROLLED_BACK"),
        ("undo charge is delivered twice", "ROLLED_BACK"),
        ("undo charge loses its answer, and its key expires", "ROLLED_BACK"),
        ("step charge pauses, and is rewound to charge", "COMPLETED"),
        ("step ship pauses, and is rewound to ship", "COMPLETED"),
    ]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("not idempotent", "order: undo charge fails after its effect. The run ended as ROLLED_BACK, and the inv"),
        ("needs the result", "order: step charge fails after its effect. The run ended as ROLLED_BACK, and the inv"),
        ("ignores its key", "order: step charge is delivered twice. The run ended as COMPLETED, and the inv"),
        ("takes the run's id for its key", "order: step charge loses its answer, and its key expires. The run ended"),
        ("crashes without the result", "order: step charge fails before .* undo charge fails: AttributeError"),
    ],
)
def test_a_planted_mistake_is_caught_and_named(amends, invariant, mistake, message):
    with pytest.raises(AssertionError, match=message):
        amends.check_saga("order", {"mistake": mistake}, invariant)


def test_an_invariant_that_returns_false_fails(amends):
    with pytest.raises(AssertionError, match=r"no fault.*returned False"):
        amends.check_saga("order", {}, lambda run: run.status == "ROLLED_BACK")


def test_a_wait_that_nobody_answers_says_what_to_pass(amends, invariant):
    with pytest.raises(AssertionError, match=r"waits at packed\. Pass an answer="):
        amends.check_saga("checkout", {}, invariant)


def test_a_week_passes_for_one_run_alone(amends, invariant):
    run, other = (amends.client.start("checkout", {}) for _ in range(2))
    assert amends.settle(run).status == "WAITING"

    run = amends.advance(run)

    assert (run.status, run.reason) == ("ROLLED_BACK", "The signal 'packed' did not arrive in time.")
    invariant(run)
    assert amends.settle(other).status == "WAITING"
    with pytest.raises(AssertionError, match="ROLLED_BACK, and has no deadline"):
        amends.advance(run)


def letters(amends, title):
    return [mail for mail in amends.mail() if mail["Subject"].endswith(title) and "ben@example.com" in mail["To"]]


def test_an_approval_step_is_answered_once_through_its_page(amends, invariant):
    endings, answered = [], Counter()

    def check(run):
        invariant(run)
        endings.append(run.status)

    def approve(run):
        answered[run.id] += 1
        assert visit(link_in(letters(amends, run.id)[0]), decision="approve").status == 200

    outcomes = dict(zip(amends.check_saga("reviewed", {}, check, answer=approve), endings, strict=True))

    assert outcomes["no fault"] == "COMPLETED"
    assert outcomes["the wait for review times out"] == "ROLLED_BACK"
    assert outcomes["a cancel arrives during the wait for review"] == "ROLLED_BACK"
    assert set(answered.values()) == {1}


def test_an_approval_is_reminded_and_times_out_after_its_week(amends):
    run = amends.client.start("review", {"title": "A week", "submitter": "ana@example.com"})

    assert amends.advance(run).status == "IN_REVIEW"
    assert [mail["Subject"] for mail in letters(amends, "A week")] == ["Approval needed: A week", "Reminder: A week"]
    assert amends.advance(run).status == "TIMED_OUT"


def test_a_lease_is_moved_to_its_warning_and_its_expiry_past_every_check_for_drift(amends, vendor):
    (vendor / "tills").write_text("2")
    lease = {"target": "tills", "value": 5, "duration_seconds": 86400, "owner": "ops@example.com"}
    run = amends.client.start("rush", lease)

    assert (amends.advance(run).status, (vendor / "tills").read_text()) == ("ACTIVE", "5")
    assert len([mail for mail in amends.mail() if "ops@example.com" in mail["To"]]) == 1
    with pytest.raises(Invalid, match="can add nothing"):
        amends.client.act("rush", run.id, "extend", duration_seconds=60)
    run = amends.advance(run)

    assert (run.status, run.reason, (vendor / "tills").read_text()) == ("REVERTED", "The lease expired.", "2")
    assert amends.aws("scheduler").list_schedules()["Schedules"] == []


def test_a_lease_whose_target_is_slow_is_not_moved_past_its_patience(amends, vendor):
    (vendor / "tills").write_text("2")
    (vendor / "busy").touch()
    run = amends.client.start("rush", {"target": "tills", "value": 5, "duration_seconds": 3600})

    assert amends.advance(run).status == "RAISING"
    (vendor / "busy").unlink()
    statuses = [amends.advance(run).status]
    # Its next look may have come by itself.
    statuses += [amends.advance(run).status] if statuses == ["ACTIVE"] else []

    assert statuses[-1] == "REVERTED"
    assert "CAPACITY_RAISED" in [event.type for event in amends.client.events("rush", run.id)]


def test_an_output_is_found_by_part_of_its_name(amends):
    assert amends.output("ApiUrl").rstrip("/") == amends.client.api_url
    with pytest.raises(KeyError, match=r"matches 0 .*ApiUrl"):
        amends.output("Missing")


def test_the_fixture_needs_no_set_up_and_says_when_there_is_no_app(tmp_path):
    (tmp_path / "test_mine.py").write_text("def test_mine(amends): pass")
    result = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert f"There is no cdk.json in {tmp_path}" in result.stdout
