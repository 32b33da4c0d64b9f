"""The live page. Other users can reach loopback too, so every request must carry a token."""

from __future__ import annotations

import contextlib
import errno
import re
import secrets
import socketserver
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from ... import system
from ...errors import ConfigError, Error
from ...log import get_logger
from ...record import Reader, RunFolder
from ..planned import planned_command
from .cells import curves
from .comparison import compared
from .document import render, to_json
from .feed import Feed
from .logs import log_page, log_tails

# Any port, since an SSH tunnel may listen on another. The name is what DNS rebinding changes.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_ROUTE = re.compile(r"/(changes|trials|logs)/([0-9]{1,18})")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_LOG_LINES = 200


def serve(
    folder: RunFolder, port: int, announce: Callable[[str], None], beside: Sequence[RunFolder] = ()
) -> None:
    """Gives `announce` the page's address, then serves until a KeyboardInterrupt, which it raises.

    Port 0 is any free one. The runs `beside` it are ranked with it.
    """
    if not 0 <= port <= 65535:
        raise ConfigError(f"{port} is not a port. Give 1 to 65535, or 0 for any free one.")
    feeds = [Feed(each) for each in (folder, *beside)]
    _page(feeds)  # what cannot be shown fails here, not in the browser
    try:
        server = _Server(port, feeds)
    except OSError as error:
        cause = "it is already in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise ConfigError(
            f"Cannot listen on port {port}: {cause}. "
            "Choose another with `--port`, or `--port 0` for any free one."
        ) from None
    with server:
        announce(f"http://127.0.0.1:{server.server_address[1]}/?token={server.token}")
        server.serve_forever()


def _page(feeds: Sequence[Feed]) -> bytes:
    first, *others = (each.changes() for each in feeds)
    if not others:
        return render(first, None)
    together = compared([each.folder for each in feeds])
    return render(first, None, {"others": [(each, None) for each in others], **together})


def _trial(folder: RunFolder, number: int) -> dict[str, Any]:
    with Reader(folder) as reader:
        row, attempt = reader.trial(number), reader.last_attempt(number)
        reports = reader.intermediate(row)
        ran = attempt.places[0].get("ran") if attempt else None
        command = ran["command"] if ran else None
        if command is None and (row.call or reader.groups()[row.group].get("call")):
            with contextlib.suppress(ConfigError):  # its own reason says why it has none
                command = planned_command(reader, number)
    logs, cut = log_tails(folder, number, _LOG_LINES)
    more = {name: value for name, value in {"cut": cut, "command": command}.items() if value}
    return {"curves": curves(reports), "logs": logs, **more}


def _whole(query: Mapping[str, str], name: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text := query.get(name, "0")):
        raise ConfigError(f"`{name}` must be a whole number.")
    return int(text)


class _Server(socketserver.ThreadingTCPServer):  # HTTPServer would wait on a DNS look-up
    allow_reuse_address = system.REUSE_ADDRESS
    daemon_threads = True

    def __init__(self, port: int, feeds: Sequence[Feed]) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.feeds = feeds
        self.token = secrets.token_urlsafe(24)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A tab that closes in the middle of an answer must not print a traceback."""
        get_logger().debug("page_request_failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 60

    def do_GET(self) -> None:
        path, _, text = self.path.partition("?")
        query = dict(parse_qsl(text))
        token = query.get("token", "")
        if not _LOOPBACK.fullmatch(self.headers.get("Host", "")):
            self._send(HTTPStatus.FORBIDDEN, "Open this page as 127.0.0.1 or localhost.")
        elif not secrets.compare_digest(token.encode(), self.server.token.encode()):
            self._send(
                HTTPStatus.FORBIDDEN,
                "Open the whole address that `remotetrial view` printed, with its token.",
            )
        else:
            try:
                self._answer(path, query)
            except ConfigError as error:
                self._send(HTTPStatus.NOT_FOUND, str(error))
            except Error as error:
                self._send(HTTPStatus.SERVICE_UNAVAILABLE, str(error))

    def _answer(self, path: str, query: Mapping[str, str]) -> None:
        if path == "/":
            self._send(HTTPStatus.OK, _page(self.server.feeds), "text/html")
        else:
            self._send(HTTPStatus.OK, to_json(self._read(path, query)), "application/json")

    def _read(self, path: str, query: Mapping[str, str]) -> Any:
        """`run` is a position among the served runs."""
        feeds, at, route = self.server.feeds, _whole(query, "run"), _ROUTE.fullmatch(path)
        if path == "/comparison":
            return compared([each.folder for each in feeds])
        if route is None or at >= len(feeds):
            raise ConfigError("There is no such page.")
        folder, number = feeds[at].folder, int(route[2])
        if route[1] == "logs":
            stream, text = query.get("stream", ""), query.get("find", "")
            return log_page(folder, number, stream, _whole(query, "from"), text)
        return feeds[at].changes(number) if route[1] == "changes" else _trial(folder, number)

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
