# ruff: noqa: F811
"""What a bulk action promises, and how it is found and stopped."""

import re

import pytest
from msgspec import structs

from amends.runtime import table
from amends.web.console import batches, register, state
from tests.console.desks import URL, desk  # noqa: F401
from tests.handlers.conftest import bench  # noqa: F401
from tests.support.console import hidden


def test_a_bulk_action_leaves_alone_what_its_preview_did_not_cover(desk):
    (covered,), (elsewhere,) = desk.store_runs(Full=1), desk.store_runs(Atlantis=1)
    path = "all/trip/cancel?status=PENDING_FIX&step=hotel"
    assert "Undoes Hotel, Flight" in desk.request(path)
    desk.begin(path, reason="Closed.")
    desk.bench.now += 1
    (later,) = desk.store_runs(Full=1)

    desk.work()

    assert [bool(desk.bench.run(id).cancel) for id in (covered, elsewhere, later)] == [True, False, False]


def test_a_batch_that_has_stalled_can_be_resumed_and_stopped(desk):
    ids = desk.store_runs(Full=50)
    progress = desk.begin("all/trip/fix")
    desk.queued.clear()
    desk.bench.now += 100
    assert "Resume" in desk.request(progress)

    desk.request(progress, {"csrf": "c", "order": "resume"})
    desk.work(chunks=1)
    desk.request(progress, {"csrf": "c", "order": "stop"})
    desk.work()

    assert "Stopped" in desk.request(progress)
    assert [id for id in ids if desk.fixes(id)] == ids[:20]


def test_a_blank_filter_does_not_widen_a_bulk_action(desk):
    desk.store_runs(Full=1)
    with pytest.raises(AssertionError, match="The step filter is blank"):
        desk.request("all/trip/fix?step=+")


def test_a_bulk_action_tells_of_the_runs_that_it_left_out(desk):
    again, gone = desk.store_runs(Full=1) + desk.store_runs(Full=1)
    progress = desk.begin("all/trip/fix")
    desk.bench.now += 1
    for id in (again, gone):
        desk.request(f"runs/trip/{id}/fix", hidden(desk.request(f"runs/trip/{id}/fix")))
    desk.bench.drive(desk.bench.run(again).driver.execution)

    desk.work()

    page = desk.request(progress)
    assert "has changed since the preview" in page and "no longer matched: 1 of" in page
    assert [len(desk.fixes(id)) for id in (again, gone)] == [1, 1]


def listed(desk):
    return re.findall(rf'href="{URL}/(batches/\w+)"', desk.request("batches"))


def test_a_working_batch_stays_listed_however_many_have_come_since(desk, monkeypatch):
    monkeypatch.setattr(register, "RECENT", 2)
    desk.store_runs(Full=1)
    working, later = desk.begin("all/trip/fix"), []
    for _ in range(4):
        desk.queued.clear()
        later.append(desk.begin("all/trip/fix"))
        desk.request(later[-1], {"csrf": "c", "order": "stop"})
        desk.work()

    assert listed(desk) == [working, later[3], later[2]]


def test_batches_that_begin_at_once_are_both_listed(desk, monkeypatch):
    desk.store_runs(Full=1)
    save, begun = state.save, []

    def overtaken(stored):
        monkeypatch.setattr(state, "save", save)
        begun.append(desk.begin("all/trip/fix"))
        return save(stored)

    monkeypatch.setattr(state, "save", overtaken)
    last = desk.begin("all/trip/fix")

    assert listed(desk) == [last, *begun]


def test_a_stop_spares_the_very_next_run(desk, monkeypatch):
    ids = desk.store_runs(Full=3)
    progress = desk.begin("all/trip/cancel?status=PENDING_FIX", reason="A mistake.")
    monkeypatch.setattr(batches.time, "sleep", lambda _: desk.request(progress, {"csrf": "c", "order": "stop"}))

    desk.work()

    assert [id for id in ids if desk.bench.run(id).cancel] == ids[:1]
    assert "Stopped" in desk.request(progress)


def test_a_stalled_batch_stops_without_being_resumed(desk):
    (id,) = desk.store_runs(Full=1)
    progress = desk.begin("all/trip/fix")
    desk.queued.clear()
    desk.bench.now += 100
    assert "Stalled" in desk.request("batches")

    desk.request(progress, {"csrf": "c", "order": "stop"})
    desk.work()

    assert "Stopped" in desk.request("batches") and not desk.fixes(id)


def test_a_preview_does_not_count_the_runs_that_will_refuse(desk):
    ids, path = desk.store_runs(Full=3), "all/trip/cancel?status=PENDING_FIX"

    def pass_the_point_of_no_return(id):
        desk.tables.put_item(table.to_item(structs.replace(desk.bench.run(id), floor=1)))

    # Not the oldest, and at the same step as the others.
    pass_the_point_of_no_return(ids[1])
    page = desk.request(path)
    assert "Cancel 2 runs" in page and "1 of the 3 will refuse" in page and "point of no return" in page
    assert "Undoes Hotel, Flight" in page and "Any effect stays" not in page
    progress = desk.begin(path, reason="Closed.")
    desk.work()
    assert re.findall(r"<dd>(\d+)</dd>", desk.request(progress)) == ["2", "0", "1", "0"]
    assert 'name="rate"' not in desk.request(path)


def test_a_bulk_retry_is_offered_only_while_a_run_is_paused(desk):
    desk.store_runs(Oslo=1)
    assert "Retry all paused" not in desk.request("runs/trip")
    desk.store_runs(Full=1)
    assert "Retry all paused" in desk.request("runs/trip")
