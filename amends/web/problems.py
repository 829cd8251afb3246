"""Replies of the API, and the one place where errors become HTTP."""

import traceback
from http import HTTPStatus
from typing import Any

import msgspec
from aws_lambda_powertools.event_handler import Response
from botocore.exceptions import BotoCoreError, ClientError

from amends.core import metrics
from amends.core.errors import Conflict, Invalid, Malformed, NotFound, TooLarge, Unavailable
from amends.runtime import aws, telemetry

# Subclasses come before their bases.
_STATUSES = {Malformed: 400, TooLarge: 413, Invalid: 422, NotFound: 404, Conflict: 409, Unavailable: 503}


def reply(status: int, body: Any, content_type: str = "application/json") -> Response[Any]:
    # Bytes go out as base64, which grows by a third whatever the text; escaped JSON can triple.
    return Response(status, content_type, msgspec.json.encode(body), {"Cache-Control": "no-store"})


def explain(error: Exception) -> tuple[int, str]:
    """The status and the text that a client gets for an error."""
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return status, str(error)
    cause = report(error)
    status = 503 if isinstance(error, BotoCoreError | ClientError) else 500
    return (
        status,
        f"The request failed ({cause}) and may or may not have taken effect. Send it again with the same ids.",
    )


def report(error: Exception) -> str:
    """An unforeseen error's text may quote the request, so only its kind and its place are logged. Returns its kind."""
    cause = aws.code(error) if isinstance(error, ClientError) else type(error).__name__
    telemetry.logger().error(
        "A request failed.", extra={"error": cause, "trace": traceback.format_tb(error.__traceback__)}
    )
    telemetry.count(metrics.REQUEST_FAILURES)
    return cause


def problem(status: int, detail: str, **more: Any) -> Response[Any]:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return reply(status, body | more, "application/problem+json")
