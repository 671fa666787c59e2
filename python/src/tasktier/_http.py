"""Makes requests, and repeats them while a daemon is down or has no leader."""

import json
import random
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, TypeAlias, TypeVar
from urllib.parse import quote, urlencode

import urllib3

from ._errors import BY_STATUS, Error, NotFound, Problem, Unavailable

T = TypeVar("T")
Query: TypeAlias = Mapping[str, str | int | None]

# How long a replica may be silent, beyond what it was asked to wait, before it is taken for hung.
REPLY_SECONDS = 30.0
# The errors after which another try may work, if `Tries.failed` agrees.
FAULTS = (Problem, urllib3.exceptions.HTTPError, ConnectionError)


def route(template: str, *names: str) -> str:
    """Puts names in a path's braces. One that is empty or all dots would make it another route."""
    return "/v1/" + template.format(*(quote(name if name.strip(".") else " " + name, safe=":") for name in names))


class Transport:
    """The replicas of one daemon. Any thread may use it."""

    def __init__(self, urls: list[str], token: str, ca_file: str | None, patience: float) -> None:
        self.urls, self.patience, self.current = urls, patience, 0
        self._headers = {"User-Agent": "tasktier-python"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self.pool = urllib3.PoolManager(maxsize=16, ca_certs=ca_file, retries=False)

    @contextmanager
    def open(
        self,
        base: str,
        method: str,
        path: str,
        query: Query | None = None,
        body: bytes | IO[bytes] | None = None,
        hold: float = 0,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """Makes one try, and gives only a 2xx reply. It follows no redirect, so the token goes nowhere else."""
        given = {name: value for name, value in (query or {}).items() if value} | ({"wait": f"{hold:.3f}s"} if hold else {})
        reply = self.pool.request(
            method,
            base + path + ("?" + urlencode(given) if given else ""),
            body=body,
            headers=self._headers | ({"Content-Type": "application/json"} if isinstance(body, bytes) else {}),
            timeout=urllib3.Timeout(connect=3, read=hold + REPLY_SECONDS),
            redirect=False,
            preload_content=False,
        )
        try:
            if reply.status // 100 != 2:
                raise _problem(base, reply)
            yield reply
        finally:
            # A reply that was read to its end has given its connection back, so this leaves that one open.
            reply.close()
            reply.release_conn()

    def persist(self, attempt: Callable[["Tries"], T]) -> T:
        tries = Tries(self)
        while True:
            try:
                value = attempt(tries)
            except FAULTS as error:
                tries.failed(error)
            else:
                self.current = tries.at
                return value

    def call(self, method: str, path: str, query: Query | None = None, body: object = None, hold: float = 0) -> Any:
        """Returns a reply's JSON."""
        encoded = None if body is None else json.dumps(body, allow_nan=False).encode()

        def attempt(tries: Tries) -> Any:
            with self.open(tries.url, method, path, query, encoded, hold) as reply:
                return json.loads(reply.read() or "null")

        return self.persist(attempt)

    def remove(self, path: str) -> None:
        """Deletes something. A 404 is success if an earlier try may have worked."""

        def attempt(tries: Tries) -> None:
            try:
                with self.open(tries.url, "DELETE", path) as reply:
                    reply.read()
            except NotFound:
                if not tries.failures:
                    raise

        self.persist(attempt)


class Tries:
    """One call's way round the replicas, with a pause after each round."""

    def __init__(self, transport: Transport) -> None:
        self._transport, self.at, self.failures, self._deadline = transport, transport.current, 0, 0.0

    @property
    def url(self) -> str:
        return self._transport.urls[self.at]

    def progressed(self) -> None:
        """Renews the patience."""
        self.failures, self._transport.current = 0, self.at

    def failed(self, error: Exception) -> None:
        """Returns when the next try is due, or raises."""
        if isinstance(error, Problem) and error.status not in (502, 503, 504):
            raise error
        if isinstance(error, urllib3.exceptions.SSLError) and isinstance(error.args[0], ssl.SSLCertVerificationError):
            raise Error(f"{self.url} is not trusted; give its authority as ca_file or TASKTIER_CA_FILE: {error}") from error
        urls = self._transport.urls
        if not self.failures:
            self._deadline = time.monotonic() + self._transport.patience
        self.failures, self.at = self.failures + 1, (self.at + 1) % len(urls)
        rounds, within = divmod(self.failures, len(urls))
        if within:
            return
        pause = min(0.025 * 2 ** min(rounds, 6), 1) * random.uniform(0.5, 1)
        if time.monotonic() + pause > self._deadline:
            raise Unavailable(f"{', '.join(urls)} is not available: {error}") from error
        time.sleep(pause)


def _problem(base: str, reply: urllib3.BaseHTTPResponse) -> Problem:
    text, kind = reply.read(1 << 20), BY_STATUS.get(reply.status, Problem)
    try:
        document = json.loads(text)
        return kind(reply.status, document["detail"], document.get("field", ""))
    except (ValueError, KeyError, TypeError):
        return kind(reply.status, f"{base} answered {reply.status} {reply.reason}: {text[:200]!r}")
