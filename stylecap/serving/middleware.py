"""ASGI middleware that authenticates each request, and limits its body's size and upload time."""

import asyncio
import hmac
import ipaddress
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

API_KEY_VARIABLE = "STYLECAP_API_KEY"
MEBIBYTE = 2**20
READ_TIMEOUT_SECONDS = 15
UPLOAD_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class AccessPolicy:
    """Which clients the server accepts. By default, only those on the same machine."""

    api_key: str = field(default="", repr=False)
    """If not empty, any client that sends this key is accepted, and no other."""
    allow_remote_clients: bool = False
    """Whether any client is accepted when there is no `api_key`."""


def is_loopback(host: str | None) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    try:
        return ipaddress.ip_address((host or "").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


class AuthMiddleware:
    """Responds with 401 or 403 to a client that `policy` rejects. `public_paths` need no key."""

    def __init__(self, app: ASGIApp, policy: AccessPolicy, public_paths: Collection[str]) -> None:
        self._app, self._policy, self._public_paths = app, policy, public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                self._check_access(scope)
            except HTTPException as error:
                await _build_error_response(error)(scope, receive, send)
                return
        await self._app(scope, receive, send)

    def _check_access(self, scope: Scope) -> None:
        if self._policy.api_key:
            if scope["path"] not in self._public_paths:
                _check_api_key(Headers(scope=scope), self._policy.api_key)
        elif not self._policy.allow_remote_clients:
            _check_local_client(scope)


class BodyLimitMiddleware:
    """Responds with 413 to a body that is too large, and with 408 to one that arrives too slowly.

    `max_bytes_by_path` holds the size limits; any other path accepts no body. Starlette's
    `max_body_size` is not used because its response to a large Content-Length is not JSON.
    """

    def __init__(self, app: ASGIApp, max_bytes_by_path: Mapping[str, int]) -> None:
        self._app, self._max_bytes_by_path = app, max_bytes_by_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            max_bytes = self._max_bytes_by_path.get(scope["path"], 0)
            try:
                _check_body_size(int(Headers(scope=scope).get("content-length", 0)), max_bytes)
            except HTTPException as error:
                await _build_error_response(error)(scope, receive, send)
                return
            receive = _limit_receive(receive, max_bytes)
        await self._app(scope, receive, send)


def _build_error_response(error: HTTPException) -> JSONResponse:
    return JSONResponse({"detail": error.detail}, error.status_code, error.headers)


def _check_api_key(headers: Headers, expected_key: str) -> None:
    key = headers.get("x-api-key") or headers.get("authorization", "").partition(" ")[2]
    if not hmac.compare_digest(key.encode(), expected_key.encode()):
        message = "missing or invalid API key; send it as 'Authorization: Bearer KEY'."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _check_local_client(scope: Scope) -> None:
    """Also check Host and Origin, since another site's page in a local browser is on loopback."""
    headers = Headers(scope=scope)
    host, origin = headers.get("host", ""), headers.get("origin")
    client_address = (scope.get("client") or [None])[0]
    if not (is_loopback(client_address) and is_loopback(_parse_hostname(host))):
        raise HTTPException(403, "without an API key, the server accepts only localhost requests.")
    if origin is not None and origin.partition("://")[2] != host:
        raise HTTPException(403, "the Origin header does not match the Host header.")


def _parse_hostname(host_header: str) -> str | None:
    try:
        return urlsplit(f"//{host_header}").hostname if "@" not in host_header else None
    except ValueError:
        return None


def _check_body_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise HTTPException(413, f"the body exceeds the limit of {max_bytes // MEBIBYTE} MiB.")


def _limit_receive(receive: Receive, max_bytes: int) -> Receive:
    """Wrap `receive` with the timeouts, and count bytes: a chunked body has no Content-Length."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + UPLOAD_TIMEOUT_SECONDS
    byte_count, is_complete = 0, False

    async def receive_with_limits() -> Message:
        nonlocal byte_count, is_complete
        if is_complete:
            return await receive()
        timeout_seconds = min(READ_TIMEOUT_SECONDS, deadline - loop.time())
        try:
            message = await asyncio.wait_for(receive(), timeout_seconds)
        except TimeoutError:
            raise HTTPException(408, "the upload timed out.", {"Connection": "close"}) from None
        byte_count += len(message.get("body", b""))
        is_complete = not message.get("more_body")
        _check_body_size(byte_count, max_bytes)
        return message

    return receive_with_limits
