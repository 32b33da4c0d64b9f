"""Stands in for ssh.exe, of which there is no package to test with: it hands on to Linux's ssh."""

import contextlib
import os
import sys
import tempfile
import threading
import time
from pathlib import Path

from tests.windows import bridge


def main():
    notes = Path(tempfile.mkdtemp())
    (notes / "errors").touch()
    words = ["/dev/null" if word == os.devnull else word for word in sys.argv[1:]]
    if "-F" in words and os.path.isfile(config := words[at := words.index("-F") + 1]):
        words[at] = notes / "config"
        words[at].write_text(bridge.for_linux(Path(config).read_text()), newline="\n")
    with (
        bridge.connected("talk", ["ssh", *words], notes) as (_, sock),
        (notes / "errors").open("rb", buffering=0) as errors,
    ):

        def send():
            with contextlib.suppress(OSError):
                while data := os.read(0, 1 << 16):
                    sock.sendall(data)
                sock.shutdown(1)

        def pass_on_errors():
            if data := errors.read():  # an empty write would look like the end
                os.write(2, data)

        def complain():
            while True:
                with lock:
                    pass_on_errors()
                time.sleep(0.02)

        lock = threading.Lock()
        for work in (send, complain):
            threading.Thread(target=work, daemon=True).start()
        with contextlib.suppress(ConnectionError):
            while data := sock.recv(1 << 16):
                os.write(1, data)
        with lock:
            pass_on_errors()
            os._exit(int((notes / "status").read_text()))
