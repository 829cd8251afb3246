"""How an attempt went wrong."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from amends.core.errors import NeedsFix, Refusal, Unfinished


class Failure(Struct, frozen=True):
    # "error" is retried. "unseen" is too, but its function may still be running. "fatal" would only fail again.
    kind: Literal["pause", "rollback", "error", "unseen", "fatal"]
    message: str
    code: str | None = None
    hint: str | None = None

    @property
    def is_definite(self) -> bool:
        """Whether the function has said "no", as opposed to leaving it open what happened."""
        return self.kind in ("pause", "rollback")

    def masked(self, mask: Callable[[str], str]) -> "Failure":
        return Failure(self.kind, mask(self.message), self.code and mask(self.code), self.hint and mask(self.hint))


def failure_of(error: BaseException) -> Failure:
    name = type(error).__name__
    try:
        text = str(error).strip()
    except Exception:
        text = ""
    if isinstance(error, Unfinished):
        return Failure("fatal", text, code="NOT_FINISHED")
    if not isinstance(error, Refusal):
        return Failure("error", f"{name}: {text}" if text else name)
    # A subclass may have an __init__ of its own that sets neither.
    code, hint = (getattr(error, part, None) for part in ("code", "hint"))
    kind: Literal["pause", "rollback"] = "pause" if isinstance(error, NeedsFix) else "rollback"
    return Failure(kind, text or name, None if code is None else str(code), None if hint is None else str(hint))
