import contextlib
import http.client
import json
import socket
from urllib.parse import urlsplit

import pytest

from remotetrial.errors import Error
from remotetrial.ui.page import serve

from .runs import Run


@pytest.fixture
def folder(tmp_path):
    run = Run(tmp_path / "run")
    run.add({"x": "private"}, 1, curve=[0.5, 1], log="private\n")
    return run.close()


def request(address, path="/", *, query=None, method="GET", **headers):
    url = urlsplit(address)
    with contextlib.closing(http.client.HTTPConnection(url.netloc, timeout=60)) as connection:
        connection.request(method, f"{path}?{url.query if query is None else query}", None, headers)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


def test_every_route_needs_the_token_and_a_loopback_name(serving, folder):
    with serving(folder) as address, serving(folder) as other:
        for path in ("/", "/changes/0", "/trials/0"):
            for host in ("127.0.0.1", "localhost:9000", "[::1]:9000"):
                status, text = request(address, path, Host=host)
                assert status == 200 and "private" in text
            refused = [
                *({"query": each} for each in ("", "token=%C3%A9", urlsplit(other).query)),
                *({"Host": each} for each in ("", "other.invalid", "localhost.other.invalid")),
            ]
            for wrong in refused:
                status, text = request(address, path, **wrong)
                assert status == 403 and "private" not in text


def test_a_whole_log_needs_the_token_and_is_named_not_found_by_path(serving, folder):
    with serving(folder) as address:
        token = urlsplit(address).query
        found = request(address, "/logs/0", query=f"{token}&stream=stdout")
        assert json.loads(found[1])["lines"] == [[1, "private"]]
        assert request(address, "/logs/0", query="stream=stdout")[0] == 403
        for wrong in ("stream=../0/stdout", "stream=stdout&from=x", "stream=stdout&run=1"):
            assert request(address, "/logs/0", query=f"{token}&{wrong}")[0] == 404


def test_it_listens_on_one_loopback_address_only(serving, folder):
    with serving(folder) as address, pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", urlsplit(address).port), timeout=60)


def test_it_only_reads_and_serves_no_files(serving, folder):
    before = folder.journal.read_bytes()
    with serving(folder) as address:
        assert json.loads(request(address, "/trials/0")[1]) == {
            "curves": [[None, [0, 1], [0.5, 1]]],
            "logs": [["stdout", "private"]],
        }
        for method in ("POST", "PUT", "DELETE"):
            assert request(address, "/trials/0", method=method)[0] == 501
        for path in ("/journal.sqlite", "/trials/0/stdout.log", "/trials/1", "/changes/x"):
            assert request(address, path)[0] == 404
        assert folder.journal.read_bytes() == before
        folder.journal.unlink()
        status, text = request(address, "/changes/0")
        assert status == 503 and "Cannot read" in text


def test_a_port_that_cannot_be_used_is_a_clear_error(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(Error, match=f"port {port}: it is already in use.*--port"):
            serve(folder, port, pytest.fail)
    with pytest.raises(Error, match="65536 is not a port"):
        serve(folder, 65536, pytest.fail)
