"""What the approver's and the submitter's pages have in common."""

from collections.abc import Callable
from typing import Any

from amends.core.approval import review, showing
from amends.core.approval.review import ApprovalChange
from amends.core.errors import NotFound
from amends.runtime import runs, store
from amends.runtime.approval import documents
from amends.runtime.approval.links import Link
from amends.web import pages
from amends.web.pages import Page


class Visit:
    def __init__(self, change: ApprovalChange, link: Link, query: dict[str, str]) -> None:
        self.change = change
        self.link = link
        self.query = query

    def act(self, actor: str, rule: Callable[[ApprovalChange], object]) -> None:
        """Apply the rule to the newest record. Whether or not it raises, `change` is then what is true now."""

        def in_time(change: ApprovalChange) -> None:
            # A deadline that has passed counts, even if its timer has not fired yet.
            review.advance(change)
            rule(change)

        workflow = self.change.workflow
        try:
            self.change = runs.signal(workflow, self.change.run, in_time, actor)
        except Exception:
            # The rule may have got halfway.
            run = store.get(workflow, self.link.id)
            if run.nonce != self.link.nonce:
                raise NotFound from None
            self.change = store.opened(workflow, run)
            review.advance(self.change)
            raise

    def download(self) -> Page | None:
        """The document, if that is what was asked for. Links outlive runs, so they open it only until the end."""
        run, document = self.change.run, self.change.run.round.document
        if "download" not in self.query or run.ended or not document:
            return None
        return pages.redirect(documents.download_url(document, showing.filename(self.change, document)))

    def render(self, template: str, status: int, **values: Any) -> Page:
        change = self.change
        rounds = showing.round_views(change)
        submitter = change.shown_input()["submitter"]
        about = {"run": change.run, "rounds": rounds, "current": rounds[-1], "submitter": submitter}
        return pages.render(template, status, deadline=review.deadline(change.run), **about, **values)
