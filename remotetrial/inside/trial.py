"""What a trial calls to get its parameters and to report.

Variables are read at each call, because a trial may be a fork of a process that imported this
module earlier. Imports wait for the call too, so that importing costs nothing.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any

_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "LOCAL_RANK")
_RANKS: dict[int, int] = {}  # by process id, for reports after `destroy_process_group`


def params() -> dict[str, Any]:
    """This trial's parameters. Outside a trial, an empty dict."""
    import contextlib
    import json

    if os.environ.pop("REMOTETRIAL_NOTE_PARAMS", None):  # the command passes only some, or none
        with contextlib.suppress(OSError):
            _append(os.environ["REMOTETRIAL_METRICS"], b'{"remotetrial_params": true}\n')
    text = os.environ.get("REMOTETRIAL_PARAMS")
    path = os.environ.get("REMOTETRIAL_PARAMS_FILE")
    if path and not text:
        with open(path, encoding="utf-8") as file:
            text = file.read()
    parameters: dict[str, Any] = json.loads(text or "{}")
    return parameters


def output_dir() -> Path:
    """This trial's own folder, for checkpoints and results. Outside a trial, the current one."""
    from pathlib import Path

    return Path(os.environ.get("REMOTETRIAL_OUTPUT_DIR") or os.getcwd())


def report(
    value: object = None, *, step: int | None = None, final: bool = False, **metrics: object
) -> None:
    """Reports a number, a dict of numbers, or numbers by keyword. Outside a trial, does nothing.

    NumPy values and tensors are converted. A `final` report is the trial's value, whatever else
    it reports. What is not a number shows as a notice of the run, and the trial goes on.
    """
    path = os.environ.get("REMOTETRIAL_METRICS")
    # Every worker that torchrun starts inherits the file, and only the first speaks for the trial.
    if not path or ("TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("RANK", "0") != "0"):
        return
    import json

    value = _plain(value)
    if metrics:
        named = value if isinstance(value, dict) else {} if value is None else {"default": value}
        value = {**named, **_plain(metrics)}
    line = {"value": value}
    if step is not None:
        line["step"] = _plain(step)
    if final:
        line["final"] = True
    rank = _rank()
    if rank is not None:
        line["remotetrial_rank"] = rank
    _append(path, json.dumps(line).encode() + b"\n")


def _rank() -> int | None:
    """This process's rank, where the script has started several. The lowest one's reports count."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and getattr(distributed, "is_initialized", bool)():
        _RANKS[os.getpid()] = distributed.get_rank()
    texts = (os.environ.get(name, "") for name in _RANK_VARIABLES)
    return _RANKS.get(os.getpid(), next((int(text) for text in texts if text.isdecimal()), None))


def _plain(value: Any) -> Any:
    """The value in JSON's types, without importing the library it came from."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if hasattr(value, "items"):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if not hasattr(value, "tolist") and hasattr(value, "numpy"):  # TensorFlow
        value = value.numpy()
    if hasattr(value, "tolist"):
        value = value.tolist()
        while isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, (list, str, int)):
            return _plain(value)
    try:
        return float(value)
    except (TypeError, ValueError):
        return str(value)


def _append(path: str, data: bytes, kind: str = "metrics") -> None:
    """Once the disk of `path` has been full, a spare file on another disk takes the rest."""
    import errno

    spare = os.environ.get("REMOTETRIAL_SPARE")
    if not (spare and os.path.exists(f"{spare}.{kind}")):
        try:
            return _append_to(path, data)
        except OSError as error:
            if not spare or error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
    return _append_to(f"{spare}.{kind}", data)


def _append_to(path: str, data: bytes) -> None:
    # One write to a file in append mode: reports of several threads or ranks never interleave.
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        rest = memoryview(data)
        while rest:  # a write is short on a full disk, and the next one then says so
            rest = rest[os.write(descriptor, rest) :]
    finally:
        os.close(descriptor)
