"""The manual's jobs and hooks."""

import http.server
import json
import shutil
import threading

import pytest

from tests.everyday.desk import all_gone, ask
from tests.manual.pages import block_with, runs
from tests.support.needs import need

TRAIN = "import sys; open('model', 'w').write(sys.argv[2]); print('accuracy=' + sys.argv[2])"


@pytest.fixture(autouse=True)
def script(reader):
    reader.write("train.py", TRAIN)


@runs("docs/how-to/run-a-job.md", "remotetrial watch")
def test_following_jobs(reader, block):
    first = reader.sh("remotetrial exec --on gpu1,gpu2 -- python3 train.py --lr 0.1")
    reader.sh("remotetrial exec --on gpu1,gpu2 --detach -- python3 train.py --lr 1")
    listed, watched = reader.each_line(block)
    assert "accuracy=0.1\n" in first and "accuracy=1\n" in watched
    assert listed.count("python3 train.py --lr") == 2
    assert all_gone(reader)


@runs("docs/how-to/run-a-job.md", "remotetrial fetch")
def test_a_job_and_its_files(reader, block):
    reader.sh(block)
    assert (reader.home / "base/model").read_text() == "0.1"


@runs("docs/how-to/run-a-job.md", "for lr in")
def test_a_queue(reader, block):
    reader.sh(block)
    assert ask(reader, "status", "lr0.01")["state"] == "finished"
    assert all_gone(reader)


def run_with_hook(reader, phrase):
    hook = block_with("docs/how-to/get-notified.md", phrase)
    keys = 'command: echo v=3\nname: it\'s "a"\nmetric_pattern: v={{v}}\ngoal: maximize\n'
    reader.write("config.yml", keys + hook)
    assert "on_end" not in reader.sh("remotetrial run config.yml")


def test_mail(reader):
    reader.write("bin/mail", '#!/bin/sh\ncat > "$2"\n').chmod(0o755)
    reader.environ["PATH"] = f"{reader.code}/bin:{reader.environ['PATH']}"
    run_with_hook(reader, "mail -s")
    assert json.loads((reader.code / "A run has ended").read_text())["best"]


def test_a_webhook(reader):
    need("jq", shutil.which("jq") and shutil.which("curl"), "install jq and curl")
    posts = []

    class Chat(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Chat) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        reader.environ |= {
            "WEBHOOK_URL": f"http://127.0.0.1:{server.server_port}/",
            "no_proxy": "*",
        }
        run_with_hook(reader, "WEBHOOK_URL")
    assert posts == [{"text": 'it\'s "a" has finished, best 3'}]
