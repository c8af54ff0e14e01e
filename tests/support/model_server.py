"""An endpoint on loopback, a model's or a backend's. It records requests and gives set replies."""

import itertools
import json
import os
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    method: str = "POST"
    raw: bytes = b""
    port: int = 0
    """The client's, which tells its connections apart."""


@dataclass
class Raw:
    """A reply, byte for byte. Each piece is sent by itself; a number among them is a pause."""

    pieces: list
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)
    hang_up: bool = False


DROP = Raw([])
"""The connection is closed with no reply at all."""


def whole(body, status=200, **headers):
    return Raw([json.dumps(body).encode()], status, "application/json", headers)


def sse(*events):
    return Raw([f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n".encode() for e in events])


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def call(name, arguments, id="call_1"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def says(content=None, *calls, finish=None, **fields):
    """An assistant message on the chat wire, streamed or not as the request asks."""
    finish = finish or ("tool_calls" if calls else "stop")
    usage = {"prompt_tokens": 11, "completion_tokens": 7}

    def reply(request):
        if not request.body.get("stream"):
            message = {"role": "assistant", "content": content, "tool_calls": calls, **fields}
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return whole({"choices": [choice], "usage": usage})
        text = content or ""
        size = max(4, len(text) // 8)
        return sse(
            delta(role="assistant", **fields),
            *(delta(content=text[i : i + size]) for i in range(0, len(text), size)),
            *(delta(tool_calls=[{"index": i, **each}]) for i, each in enumerate(calls)),
            delta(finish),
            {"choices": [], "usage": usage},
            "[DONE]",
        )

    return reply


def assert_paired(messages):
    """Every call on the chat wire is followed by exactly one result, under an id of its own."""
    waiting, seen = [], set()
    for message in messages:
        if message["role"] == "tool":
            assert waiting, f"a result without a call: {message}"
            assert message["tool_call_id"] == waiting.pop(0)
            continue
        assert not waiting, f"calls without a result: {waiting}"
        waiting = [each["id"] for each in message.get("tool_calls") or ()]
        assert len(seen | set(waiting)) == len(seen) + len(waiting), "a call id is used twice"
        seen.update(waiting)
    assert not waiting, f"calls without a result: {waiting}"


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []
        self.replies = deque()
        self.otherwise = whole({"error": {"message": "The test has no more replies."}}, 400)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def reply(self, *replies):
        self.replies.extend(replies)

    @property
    def last(self):
        return self.requests[-1]

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def __exit__(self, *exc):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        body = json.loads(raw) if "json" in self.headers.get("content-type", "") else None
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, body, self.command, raw, self.client_address[1])
        self.server.requests.append(request)
        reply = self.server.replies.popleft() if self.server.replies else self.server.otherwise
        while callable(reply):
            reply = reply(request)
        if reply is DROP:
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in {"content-type": reply.content_type, **reply.headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for piece in filter(None, reply.pieces):
            if isinstance(piece, bytes):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            else:
                time.sleep(piece)
        if reply.hang_up:
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)
        else:
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def log_message(self, *args):
        pass


_TURNS = itertools.count(os.getpid() * 101)


def unused_port():
    """Return a free port that no test in another process will take before it is used.

    The system gives out ports above 32,000, and each pytest worker has its own range below that.
    """
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    while True:
        port = 20_000 + worker % 12 * 1000 + next(_TURNS) % 1000
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
