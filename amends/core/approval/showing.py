"""An approval as people and clients see it: in replies, the report, pages and mail. All of it is masked."""

import re
from typing import Any

import msgspec

from amends.core.approval import review
from amends.core.approval.record import Round, StoredDocument
from amends.core.approval.review import ApprovalChange
from amends.core.run import timestamp


def filename(change: ApprovalChange, document: StoredDocument) -> str:
    # A direction mark would make "fdp.exe" read as "exe.pdf".
    return re.sub(r"[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]", "_", change.masker.text(document.filename))


def round_view(change: ApprovalChange, round: Round) -> dict[str, Any]:
    workflow = change.workflow
    fields = change.shown_input(round.input)
    document = round.document and msgspec.to_builtins(round.document) | {"filename": filename(change, round.document)}
    return {
        "version": round.number,
        "submitted_at": timestamp(round.at),
        "title": fields["title"],
        "fields": {name: fields.get(name) for name in workflow.own_fields},
        "document": document,
        "comment": change.values.read(round.comment),
        "approvers": [
            {
                "address": seat.address,
                "level": seat.level,
                "backup": seat.backup,
                "replaced": seat.replaced,
                "asked_at": timestamp(seat.asked_at),
                "decision": seat.decision,
                "decided_at": seat.decided_at and timestamp(seat.decided_at),
                "comment": change.values.read(seat.comment),
            }
            for seat in round.seats
        ],
    }


def round_views(change: ApprovalChange) -> list[dict[str, Any]]:
    return [round_view(change, round) for round in review.rounds(change)]


def report(change: ApprovalChange) -> dict[str, Any]:
    run, rounds = change.run, round_views(change)
    return {
        "workflow": run.workflow,
        "id": run.id,
        "status": run.status,
        "approved_at": timestamp(run.status_at),
        "submitter": change.shown_input()["submitter"],
        **{name: rounds[-1][name] for name in ("title", "fields", "version", "document")},
        "rounds": rounds,
    }
