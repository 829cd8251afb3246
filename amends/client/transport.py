"""Signs requests, and sends them until they get a definite answer."""

import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, urlencode

import botocore.session
import msgspec
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import ConnectionError, HTTPClientError, NoCredentialsError, NoRegionError
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies
from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from amends.client.replies import Forbidden
from amends.core.conversion import as_sent
from amends.core.errors import Conflict, Invalid, NeedsConsent, NotFound, Unavailable

if TYPE_CHECKING:
    import boto3

_ERRORS = {401: Forbidden, 403: Forbidden, 404: NotFound, 409: Conflict}


class Transport:
    def __init__(
        self, api_url: str, *, session: "boto3.Session | None" = None, region: str | None = None, attempts: int = 6
    ) -> None:
        self.api_url = api_url.strip().rstrip("/")
        hostname = _hostname(self.api_url)
        host = hostname.split(".")
        source = session or botocore.session.get_session()
        if isinstance(source, botocore.session.Session):
            configured = os.environ.get("AWS_REGION") or source.get_config_variable("region")
        else:
            configured = source.region_name
        # A signature must name the API's region, whichever one the caller's settings prefer.
        self._region = region or (host[2] if host[1:2] == ["execute-api"] else configured)
        self._credentials = source.get_credentials()
        if not self._region:
            raise NoRegionError()
        if not self._credentials:
            raise NoCredentialsError()
        self._attempts = attempts
        # To a proxy, the local stack's address would mean the proxy's own machine.
        proxies = {} if hostname in ("127.0.0.1", "localhost") else get_environ_proxies(self.api_url)
        self._http = URLLib3Session(timeout=35, max_pool_connections=32, proxies=proxies)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def request(self, method: str, path: str, body: Any = None, **query: object) -> Any:
        """Send a request until it gets a definite answer. A POST must carry the id that makes it safe to repeat."""
        wanted = urlencode({name: value for name, value in query.items() if value}, quote_via=quote)
        url, data = f"{self.api_url}{path}?{wanted}".rstrip("?"), None if body is None else _encode(body)
        try:
            content = self._persist(lambda: self._send(method, url, data), deletes=method == "DELETE")
        except Unavailable as error:
            # The client may have made the id, and without it a caller could not repeat the request safely.
            ids = [f"To repeat it, use the {key} {body[key]}." for key in ("id", "request_id") if key in (body or ())]
            raise Unavailable(" ".join([str(error), *ids])) from None
        try:
            return msgspec.json.decode(content) if content else None
        except msgspec.DecodeError:
            raise Invalid(f"{self.api_url} did not answer with JSON. Is it the stack's ApiUrl output?") from None

    def _persist(self, send: Callable[[], tuple[int, bytes]], *, deletes: bool = False) -> bytes:
        trouble = ""
        for attempt in range(self._attempts):
            if attempt:
                time.sleep(random.uniform(0.5, 1) * min(0.25 * 2**attempt, 5))
            try:
                status, content = send()
            except (ConnectionError, HTTPClientError) as error:
                trouble = str(error)
                continue
            if status < 300 or (status == 404 and deletes and attempt):
                return content
            trouble = _detail(status, content)
            if status == 409 and (effects := _problem(content).get("effects")):
                raise NeedsConsent(trouble, effects)
            if status != 429 and status < 500:
                raise _ERRORS.get(status, Invalid)(trouble)
        raise Unavailable(f"No answer after {self._attempts} attempts. {trouble.rstrip('.')}.")

    def _send(self, method: str, url: str, data: bytes | None) -> tuple[int, bytes]:
        request = AWSRequest(method, url, data=data, headers={"Content-Type": "application/json"})
        assert self._credentials
        SigV4Auth(self._credentials.get_frozen_credentials(), "execute-api", self._region).add_auth(request)
        return self._transmit(request)

    def _transmit(self, request: AWSRequest) -> tuple[int, bytes]:
        response = self._http.send(request.prepare())
        return response.status_code, response.content

    def _pages(self, path: str, **query: object) -> Iterator[Any]:
        cursor = ""
        while cursor is not None:
            page = self.request("GET", path, cursor=cursor, **query)
            if not (isinstance(page, dict) and {"items", "cursor"} <= page.keys()):
                raise Invalid(f"{self.api_url} did not answer with a list. Is it the stack's ApiUrl output?")
            yield from page["items"]
            cursor = page["cursor"]


def _hostname(api_url: str) -> str:
    with suppress(LocationParseError):
        url = parse_url(api_url)
        if url.scheme in ("http", "https") and url.host:
            return url.host
    raise Invalid(f"{api_url!r} is not the URL of an API. Give the stack's ApiUrl output, with its https://.")


def _encode(body: Any) -> bytes:
    # A Decimal goes as a JSON number, which the API reads exactly; as text, "1.250" could be a thousand and more.
    return msgspec.json.Encoder(decimal_format="number").encode(as_sent(body))


def _problem(content: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(content, type=dict[str, Any])
    except msgspec.DecodeError:
        return {}


def _detail(status: int, content: bytes) -> str:
    problem = _problem(content)
    # API Gateway's own errors have a message instead.
    return str(
        problem.get("detail") or f"HTTP {status}: {problem.get('message') or content[:200].decode(errors='replace')}"
    )
