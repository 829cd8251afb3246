"""Reads and writes the resources behind targets, in a module for each service."""

from functools import cache
from importlib import import_module
from typing import Any, ClassVar

import botocore.session
from botocore.config import Config
from botocore.exceptions import ClientError, ConnectTimeoutError, EndpointConnectionError

from amends.core.lease.ledger import Reading
from amends.core.lease.record import Binding, Setting
from amends.core.lease.targets import CUSTOM_SECONDS
from amends.runtime import aws

GONE = "it does not exist"
_PASSING = ("Throttl", "TooManyRequests", "LimitExceeded", "ResourceInUse", "Conflict", "ConcurrentUpdate")


class Trouble(Exception):
    """A call did not work. If `unsure`, it may have taken effect. If `lasting`, trying again at once is pointless."""

    def __init__(self, message: str, *, lasting: bool = False, unsure: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting
        self.unsure = unsure


class Adapter:
    # Whether a write leads to the value that it was given, and through no other.
    exact: ClassVar[bool] = True

    def __init__(self, binding: Binding) -> None:
        self.resource = binding.resource
        self.options = binding.options

    def read(self, intent: str | None) -> Reading:
        """`intent` is the id of the write that is outstanding, if one is."""
        raise NotImplementedError

    def write(self, setting: Setting, reading: Reading, intent: str) -> None:
        raise NotImplementedError


class Raised(Trouble):
    """The user's own function has said that it failed, as opposed to dying with nobody seeing how far it got."""


class NotInvoked(Trouble):
    """Lambda has refused to invoke the user's function, which is no attempt."""


def adapter_for(binding: Binding) -> Adapter:
    adapter: Adapter = import_module(f"{__name__}.{binding.service}").ADAPTER(binding)
    return adapter


def trouble(error: Exception) -> Trouble:
    if isinstance(error, Trouble):
        return error
    if not isinstance(error, ClientError):
        # Not every ConnectionError: botocore's SSLError is one, and may come after the request was sent.
        unsent = isinstance(error, ConnectTimeoutError | EndpointConnectionError)
        return Trouble(f"{type(error).__name__}: {error}", unsure=not unsent)
    code, status = aws.code(error), error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    message = f"{code}: {error.response['Error'].get('Message', '')}"
    return refusal(message, status, passing=any(part in code for part in _PASSING))


def refusal(message: str, status: int, *, passing: bool) -> Trouble:
    # With 408 and 499, something on the way has stopped waiting for the service.
    unsure = status >= 500 or status in (408, 499)
    return Trouble(message, lasting=not (unsure or passing or status in (409, 429)), unsure=unsure)


@cache
def client(service: str, region: str) -> Any:
    """A client that never retries: an intent stands for one call, and a refusal must mean that nothing happened."""
    config = Config(connect_timeout=2, read_timeout=CUSTOM_SECONDS + 1, retries={"total_max_attempts": 1})
    session = botocore.session.get_session()
    return session.create_client(service, region, config=config)  # type: ignore[call-overload, unused-ignore]
