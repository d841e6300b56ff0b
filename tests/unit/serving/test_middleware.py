"""The ASGI middleware, called directly with a scope, and so without a socket."""

import asyncio

import pytest
from fastapi import FastAPI, Request

from stylecap.serving import middleware
from stylecap.serving.middleware import (
    MEBIBYTE,
    AccessPolicy,
    AuthMiddleware,
    BodyLimitMiddleware,
)

REMOTE_CLIENT = "192.0.2.1", 1


@pytest.fixture
def app():
    app = FastAPI()

    @app.post("/upload")
    async def get_body_size(request: Request):
        return len(await request.body())

    return app


def send_request(app, headers, chunks=(b"",), *, is_complete=True):
    """Return the status, headers and body of the response to a remote client's POST."""
    scope = {"type": "http", "method": "POST", "path": "/upload", "query_string": b""}
    scope["client"] = REMOTE_CLIENT
    scope["headers"] = [(name.encode(), value.encode()) for name, value in headers.items()]
    remaining_chunks, messages = list(chunks), []

    async def receive_message():
        if not remaining_chunks:
            await asyncio.Event().wait()
        body = remaining_chunks.pop(0)
        more_body = bool(remaining_chunks) or not is_complete
        return {"type": "http.request", "body": body, "more_body": more_body}

    async def send_message(message):
        messages.append(message)

    asyncio.run(asyncio.wait_for(app(scope, receive_message, send_message), 30))
    return messages[0]["status"], dict(messages[0]["headers"]), messages[1]["body"]


@pytest.mark.parametrize(
    ("policy", "headers", "expected_status"),
    [
        (AccessPolicy(), {"host": "localhost"}, 403),
        (AccessPolicy(allow_remote_clients=True), {}, 200),
        (AccessPolicy("secret"), {}, 401),
        (AccessPolicy("secret"), {"authorization": "Bearer sécret"}, 401),
        (AccessPolicy("secret"), {"authorization": "Bearer secret"}, 200),
        (AccessPolicy("secret"), {"x-api-key": "secret"}, 200),
    ],
)
def test_remote_client_is_accepted_only_if_policy_allows(app, policy, headers, expected_status):
    app.add_middleware(AuthMiddleware, policy=policy, public_paths=())
    assert send_request(app, headers)[0] == expected_status


def test_public_path_needs_no_api_key(app):
    app.add_middleware(AuthMiddleware, policy=AccessPolicy("secret"), public_paths={"/upload"})
    assert send_request(app, {})[0] == 200


@pytest.mark.parametrize("is_chunked", [False, True])
def test_body_over_size_limit_gets_json_413(app, is_chunked):
    def send_bytes(byte_count):
        headers = {} if is_chunked else {"content-length": str(byte_count)}
        return send_request(app, headers, [b"x" * (byte_count - 10), b"x" * 10])

    app.add_middleware(BodyLimitMiddleware, max_bytes_by_path={"/upload": MEBIBYTE})
    assert send_bytes(MEBIBYTE)[0] == 200
    status, headers, body = send_bytes(MEBIBYTE + 1)
    assert (status, headers[b"content-type"]) == (413, b"application/json")
    assert body == b'{"detail":"the body exceeds the limit of 1 MiB."}'


@pytest.mark.parametrize("timeout_name", ["READ_TIMEOUT_SECONDS", "UPLOAD_TIMEOUT_SECONDS"])
def test_incomplete_upload_gets_408(app, monkeypatch, timeout_name):
    monkeypatch.setattr(middleware, timeout_name, 0.01)
    app.add_middleware(BodyLimitMiddleware, max_bytes_by_path={"/upload": MEBIBYTE})
    status, headers, _ = send_request(app, {}, [b"{"], is_complete=False)
    assert (status, headers[b"connection"]) == (408, b"close")
