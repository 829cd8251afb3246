"""Approvals, as the shared machinery sees them."""

import hashlib
import os
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from amends.core.actions import Action
from amends.core.approval import actions as rules
from amends.core.approval import review, showing
from amends.core.approval.declaration import Approval
from amends.core.approval.review import ApprovalChange
from amends.core.approval.submission import MAX_DOCUMENT_BYTES, Document
from amends.core.conversion import capture
from amends.core.encoding import Tree, contents
from amends.core.mail import Mail
from amends.core.run import Message, timestamp
from amends.runtime.approval import documents, letters
from amends.runtime.kinds import Kind

if TYPE_CHECKING:
    from amends.runtime.turn import Turn


class ApprovalKind(Kind):
    actions = {
        "resubmit": Action(
            "Send a new version, after a request for changes.",
            rules.Resubmit,
            rules.resubmit_obstacle,
            partial(rules.resubmit, keep=documents.keep),
        ),
        "withdraw": Action("Take the request back.", rules.Withdraw, lambda change: None, rules.withdraw),
        "reassign": Action("Ask someone else instead.", rules.Reassign, rules.reassign_obstacle, rules.reassign),
    }
    max_body_bytes = 5_800_000
    has_documents = True

    def stored_input(self, accepted: Any) -> Tree:
        document: Document | None = accepted.document
        if document and (content := document.content()) is not None:
            document = Document(document.filename, sha256=hashlib.sha256(content).hexdigest())
        elif document and document.sha256:
            # The same file, uploaded again, is the same input.
            document = Document(document.filename, sha256=document.sha256)
        return contents(capture(accepted)) | {"document": msgspec.to_builtins(document)}

    def begin(self, change: ApprovalChange, accepted: Any) -> None:
        review.route(change)
        review.begin(change, accepted.document and documents.keep(change, accepted.document))

    def advance(self, change: ApprovalChange) -> None:
        review.advance(change)

    def work(self, turn: "Turn") -> None:
        turn.update(review.remind)

    def view(self, change: ApprovalChange) -> dict[str, Any]:
        run, rounds, deadline = change.run, showing.round_views(change), review.deadline(change.run)
        reported = run.status == "APPROVED" and not any(message.key == review.REPORT for message in run.outbox)
        return {
            "resubmission_count": len(run.earlier),
            "deadline": deadline and timestamp(deadline),
            "waiting_for": [seat.address for seat in review.open_seats(change).values()],
            "levels": msgspec.to_builtins(run.levels),
            "document": rounds[-1]["document"],
            "rounds": rounds,
            "report": documents.report_location(run) if reported else None,
            "parent": run.parent and {"workflow": run.parent.workflow, "id": run.parent.id},
        }

    def compose(self, change: ApprovalChange, message: Message) -> Mail | None:
        return letters.compose(change, message)

    def deliver(self, change: ApprovalChange, message: Message) -> None:
        documents.write_report(change)

    def upload(self, workflow: Approval) -> dict[str, Any]:
        id = os.urandom(16).hex()
        limits = {"max_bytes": MAX_DOCUMENT_BYTES, "expires_in_seconds": documents.UPLOAD_SECONDS}
        return {"upload_id": id} | documents.upload_form(workflow.name, id) | limits

    def erase(self, change: ApprovalChange) -> None:
        documents.erase(change.run)


KIND = ApprovalKind()
