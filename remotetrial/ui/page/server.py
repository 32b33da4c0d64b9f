"""The live page. Other users can reach loopback too, so every request must carry a token."""

from __future__ import annotations

import errno
import re
import secrets
import socketserver
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from ...errors import ConfigError, Error
from ...log import get_logger
from ...record import Reader, RunFolder
from .cells import curves
from .document import render, to_json
from .feed import Feed, log_tails

# Any port, since an SSH tunnel may listen on another. The name is what DNS rebinding changes.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_ROUTE = re.compile(r"/(changes|trials)/([0-9]{1,18})")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_LOG_LINES = 200


def serve(folder: RunFolder, port: int, announce: Callable[[str], None]) -> None:
    """Gives `announce` the page's address, then serves until a KeyboardInterrupt, which it raises.

    Port 0 is any free one.
    """
    if not 0 <= port <= 65535:
        raise ConfigError(f"{port} is not a port. Give 1 to 65535, or 0 for any free one.")
    feed = Feed(folder)
    render(feed.changes(), None)  # what cannot be shown fails here, not in the browser
    try:
        server = _Server(port, folder, feed)
    except OSError as error:
        cause = "it is already in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise ConfigError(
            f"Cannot listen on port {port}: {cause}. "
            "Choose another with `--port`, or `--port 0` for any free one."
        ) from None
    with server:
        announce(f"http://127.0.0.1:{server.server_address[1]}/?token={server.token}")
        server.serve_forever()


class _Server(socketserver.ThreadingTCPServer):  # HTTPServer would wait on a DNS look-up
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, port: int, folder: RunFolder, feed: Feed) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.folder = folder
        self.feed = feed
        self.token = secrets.token_urlsafe(24)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A tab that closes in the middle of an answer must not print a traceback."""
        get_logger().debug("page_request_failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 60

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        token = dict(parse_qsl(query)).get("token", "")
        if not _LOOPBACK.fullmatch(self.headers.get("Host", "")):
            self._send(HTTPStatus.FORBIDDEN, "Open this page as 127.0.0.1 or localhost.")
        elif not secrets.compare_digest(token.encode(), self.server.token.encode()):
            self._send(
                HTTPStatus.FORBIDDEN,
                "Open the whole address that `remotetrial view` printed, with its token.",
            )
        else:
            try:
                self._answer(path)
            except ConfigError as error:
                self._send(HTTPStatus.NOT_FOUND, str(error))
            except Error as error:
                self._send(HTTPStatus.SERVICE_UNAVAILABLE, str(error))

    def _answer(self, path: str) -> None:
        if path == "/":
            self._send(HTTPStatus.OK, render(self.server.feed.changes(), None), "text/html")
        elif route := _ROUTE.fullmatch(path):
            read = self.server.feed.changes if route[1] == "changes" else self._trial
            self._send(HTTPStatus.OK, to_json(read(int(route[2]))), "application/json")
        else:
            self._send(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _trial(self, number: int) -> dict[str, Any]:
        with Reader(self.server.folder) as reader:
            reports = reader.intermediate(reader.trial(number))
        logs = log_tails(self.server.folder, number, _LOG_LINES)
        return {"curves": curves(reports), "logs": logs}

    def _send(self, status: HTTPStatus, body: str | bytes, kind: str = "text/plain") -> None:
        content = body.encode(errors="replace") if isinstance(body, str) else body
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Silent, because a request line holds the token."""
