"""Submits no-op trials that differ in one key, and notes how long they all took."""

import sys
import time
from pathlib import Path

import remotetrial

key, count, board = sys.argv[1:]
keys = {
    "same": lambda _: {"env": {"N": "0"}},
    "env": lambda number: {"env": {"N": str(number)}},
    "timeout": lambda number: {"timeout": 100 + number},
    "retries": lambda number: {"retries": number},
}[key]
with remotetrial.Pool([remotetrial.Machine("gpu0", slots=2)]) as pool:
    pool.submit("true", gpus=0).result()
    began = time.monotonic()
    for trial in [pool.submit("true", gpus=0, **keys(number)) for number in range(int(count))]:
        trial.result()
    Path(board, "clock").write_text(f"{time.monotonic() - began}\n")
