"""Runs a command, and turns how it ends into a message and an exit code."""

import os
import sys
from argparse import Namespace
from importlib import import_module

from botocore import exceptions as aws

from amends.cli import terminal
from amends.client import Forbidden, Run
from amends.core.errors import AmendsError, Conflict, Invalid, NeedsConsent, NotFound, Unavailable
from amends.local.errors import LocalError

OK, FINDINGS, INVALID, NOT_FOUND, CONFLICT, FORBIDDEN, UNAVAILABLE = range(7)
PAUSED, TURNED_DOWN, STILL_RUNNING = 10, 11, 12
INTERRUPTED, PIPE_CLOSED = 130, 141

_SUCCESSES = ("COMPLETED", "APPROVED", "REVERTED")
_CODES: dict[type[Exception], int] = {
    Invalid: INVALID,
    LocalError: INVALID,
    OSError: INVALID,
    aws.NoRegionError: INVALID,
    aws.ProfileNotFound: INVALID,
    aws.ConfigParseError: INVALID,
    aws.InvalidRegionError: INVALID,
    NotFound: NOT_FOUND,
    Conflict: CONFLICT,
    Forbidden: FORBIDDEN,
    aws.NoCredentialsError: FORBIDDEN,
    aws.PartialCredentialsError: FORBIDDEN,
    aws.TokenRetrievalError: FORBIDDEN,
    aws.SSOError: FORBIDDEN,
    Unavailable: UNAVAILABLE,
}


def perform(arguments: Namespace) -> int:
    module, _, function = arguments.work.partition(":")
    try:
        code = int(getattr(import_module(f"amends.cli.{module}"), function)(arguments))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Whoever reads, such as `head`, has had enough. Python would complain as it flushed on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except UnicodeEncodeError:
        terminal.note(f"amends {arguments.command}: An argument is not valid UTF-8 text.")
        return INVALID
    except (AmendsError, LocalError, OSError, aws.BotoCoreError, aws.ClientError) as error:
        text = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else error
        terminal.note(f"amends {arguments.command}: {text}")
        if isinstance(error, NeedsConsent):
            terminal.note(f"On the command line that is --accept {','.join(error.effects)}")
        return _code(error)
    return code


def _code(error: Exception) -> int:
    if isinstance(error, aws.ClientError) and is_denied(error):
        return FORBIDDEN
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), UNAVAILABLE)


def is_denied(error: aws.ClientError) -> bool:
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status in (401, 403) or "AccessDenied" in error.response.get("Error", {}).get("Code", "")


def of_run(run: Run) -> int:
    if run.ended:
        return OK if run.status in _SUCCESSES else TURNED_DOWN
    return PAUSED if run.paused else STILL_RUNNING
