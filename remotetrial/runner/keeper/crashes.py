"""Signs of how a trial failed: crashes behind an exit status of 0, and a lack of GPU memory."""

from __future__ import annotations

import contextlib
import os
import re
import signal
from collections.abc import Iterable, Iterator, Mapping

from ..session import read_text

_TRACEBACK = b"Traceback (most recent call last):"
_OVERLAP = 300  # of a stream's earlier bytes, since a heading may be split between two reads
_LONGEST = 32 << 10
_LAST_WORDS = 5  # lines that may follow a fatal traceback, such as a library's goodbye
_RANK_PREFIX = re.compile(r"(?m)^\[rank\d+\]: ")
_OUTERMOST = re.compile(r".*\n +File .*, in (?:<module>|_run_module_as_main)\n")
_KILLED = re.compile(
    rb"(?m)^(?:.*: line \d+: +\d+ )?"
    rb"(Segmentation fault|Killed|Aborted|Bus error|Illegal instruction)(?: \(core| {2}|$)"
)
# Their failure is an answer, or does no harm.
_HARMLESS = re.compile(r"\[+|\(\(.*|test|[ef]?grep|diff|cmp|which|ls|mkdir|rm|rmdir|p?kill|false")
# Libraries start these beside a script, and they outlast it by a moment.
_HELPERS = re.compile(
    r"resource_tracker|forkserver|torch_shm_manager|compile_worker|loky|wandb|tensorboard"
    r"|nvidia-smi|ssh-agent|^tee\b|^tail\b"
)

# For bash, around a command of several parts. Each failure that does not end the command is noted
# in the file $_rt_log. If $_rt_tee is set, a failure before the final `tee` is the command's own.
_BEFORE = """trap 'echo "$? ${BASH_COMMAND%% *}" >>"$_rt_log"' ERR; """
# The same for a `tee` that more steps follow. Bash tells of a pipeline as the next command begins.
_AFTER_TEE = (
    """_rt_step() { case $_rt_last.$1 in tee*.[1-9]*' 0') echo "${1%% *} |" >>"$_rt_log"; esac; """
    """_rt_last=$BASH_COMMAND; }; _rt_last=; """
    """trap '{ _rt_step "${PIPESTATUS[*]}" "$_"; } 2>/dev/null' DEBUG; """
)
_AFTER = """

_rt_status=$? _rt_stages="${PIPESTATUS[*]}" _rt_fine=0
case $_rt_status.$_rt_stages in 0.*' '*) for _rt in $_rt_stages; do
    case $_rt in 0|141|$_rt_fine) ;; *)
        if [ -n "$_rt_tee" ]; then _rt_status=$_rt; else echo "$_rt |" >>"$_rt_log"; fi
    esac
    _rt_fine=$_rt_grep
done; esac
exit $_rt_status"""


def watched(script: str, log: str, *, ends_in_tee: bool) -> str:
    """The script for bash, with its own line numbers. `failed_steps` reads `log` afterwards."""
    quoted = log.replace("'", "'\\''")
    grep = int(bool(re.search(r"\|\s*[ef]?grep\b", script)))  # its status 1 only means "no line"
    settings = f"_rt_log='{quoted}' _rt_tee={'1' * ends_in_tee} _rt_grep={grep}; "
    if len(re.findall(r"\|&?\s*tee\b", script)) > ends_in_tee:
        settings += _AFTER_TEE
    return settings + _BEFORE + script + _AFTER


def failed_steps(log: str) -> list[str]:
    """Warnings from the log of a `watched` script, which is then removed."""
    notes = read_text(log)
    with contextlib.suppress(OSError):
        os.unlink(log)
    warnings = []
    for status, program in re.findall(r"(?m)^(\d+) (.*)", notes):
        if program == "|":
            what, fix = "a program in a pipeline", "Start it with `set -o pipefail;`."
        else:
            what, fix = f"`{program[:60]}`", "Join its steps with `&&`."
        if not _HARMLESS.fullmatch(program) and int(status) != 128 + signal.SIGPIPE:
            warnings.append(f"{what} exited with status {status}, which the command hid. {fix}")
    return warnings[:1]


def after_traceback_line(data: bytes) -> int:
    """Where the first line of the last traceback ends, or 0."""
    at = data.rfind(_TRACEBACK)
    return 0 if at < 0 else data.find(b"\n", at) + 1


class Tracebacks:
    """Watches a trial's logs for Python's tracebacks."""

    def __init__(self) -> None:
        self._texts: dict[str, bytes] = {}  # by stream: from its latest traceback on
        self._uncaught: str | None = None
        self._latest: str | None = None  # its stream
        self._lines_after = 0  # on the other streams
        self.reports_before = 0

    def feed(self, stream: str, before: bytes, data: bytes) -> bool:
        """`before` is the end of the stream so far. Says whether a traceback begins in `data`."""
        window = before[-_OVERLAP:] + data
        at = window.rfind(_TRACEBACK, max(0, len(window) - len(data) - len(_TRACEBACK) + 1))
        # Python only prints these, for an object that fails as it is collected.
        if at >= 0 and b"Exception ignored" not in window[max(0, at - _OVERLAP) : at]:
            self._note_uncaught(stream)
            self._texts[stream], self._latest, self._lines_after = window[at:][:_LONGEST], stream, 0
            return True
        if 0 < len(self._texts.get(stream, b"")) < _LONGEST:
            self._texts[stream] += data[:_LONGEST]
        if self._latest not in (None, stream):
            self._lines_after += data.count(b"\n")
        return False

    def _note_uncaught(self, stream: str) -> None:
        text = self._text(stream)
        if _OUTERMOST.match(text):
            self._uncaught = _error_of(text)[0]

    def _text(self, stream: str) -> str:
        return _RANK_PREFIX.sub("", self._texts.get(stream, b"").decode(errors="replace"))

    def warning(self, *, has_shell: bool, reports: int) -> str | None:
        """A script may log an error and go on. So a traceback counts only if nothing follows it,
        or if it reached the top of a program whose status a shell may have hidden.
        """
        if self._latest is None:
            return None
        for stream in self._texts:
            self._note_uncaught(stream)
        error, lines = _error_of(self._text(self._latest))
        if has_shell and self._uncaught:
            error = self._uncaught
        elif reports > self.reports_before or lines + self._lines_after > _LAST_WORDS:
            return None
        return f"its exit status was 0, but its log has a traceback: {error[:200]}"


def _error_of(traceback: str) -> tuple[str, int]:
    """The line that names the exception, and how many lines follow it."""
    lines = traceback.splitlines()[1:]
    at = next((at for at, line in enumerate(lines) if line[:1].strip()), len(lines))
    return "".join(lines[at : at + 1]), len(lines[at + 1 :])


def killed_programs(tails: Mapping[str, bytes]) -> Iterator[str]:
    """A shell says so when a signal ends one of its programs."""
    for tail in tails.values():
        if found := _KILLED.search(tail):
            yield f"its exit status was 0, but its log says that a part died: {found[1].decode()}"


def _what_it_runs(words: list[str]) -> str:
    """An interpreter's module, code or installed script. Not a user's script, nor its options."""
    for before, word in zip(words, words[1:]):
        if not word.startswith("-") and before not in ("-X", "-W"):
            is_users = word.endswith((".py", ".sh")) and "-packages/" not in word
            return "" if is_users else word
    return ""


def left_running(pids: Iterable[int]) -> str | None:
    """The warning for processes that are about to be ended because their command has exited."""
    names = []
    for pid in sorted(pids):
        words = read_text(f"/proc/{pid}/cmdline").split("\0")
        program = os.path.basename(words[0])
        if not _HELPERS.search(f"{program} {_what_it_runs(words)}"):
            names.append(program[:40] or f"process {pid}")
    if not names:
        return None
    return (
        f"its command exited while {', '.join(list(dict.fromkeys(names))[:3])} still ran in the "
        "background, which remotetrial then killed. Leave out `nohup` and `&`, or end with `wait`."
    )


# A bare CUDA_ERROR_OUT_OF_MEMORY is left out: TensorFlow logs it while it tries smaller sizes.
_MESSAGES = (
    rb"(CUDA|HIP) out of memory",  # PyTorch's allocator
    rb"(CUDA|HIP) (driver )?error: out of memory",
    rb"cuda runtime error \(2\) ?: out of memory",
    rb"torch\.(cuda\.)?OutOfMemoryError",
    rb"cudaErrorMemoryAllocation",
    rb"CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_ALLOC_FAILED|CUFFT_ALLOC_FAILED",
    rb"CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    rb"OOM when allocating tensor(?![^\n]{0,300}device:CPU)",  # TensorFlow
    rb"Allocator \(GPU_\d+_bfc\) ran out of memory[^\n]{0,200}requested by op",
    rb"(RESOURCE_EXHAUSTED|Resource exhausted): (Out of memory|Failed to allocate)",  # JAX
    rb"Error: [^\n]{0,300}CUDA_ERROR_OUT_OF_MEMORY",
    rb"NVML_SUCCESS == r INTERNAL ASSERT FAILED[^\n]{0,300}CUDACachingAllocator",  # PyTorch on MIG
    rb"cupy\.cuda\.memory\.OutOfMemoryError",
    rb"Cuda failure (2 )?'out of memory'|Failed to CUDA [cm]alloc",  # NCCL
    rb"Triton Error \[CUDA\]: out of memory",
)


def ran_out_of_memory(text: bytes) -> bool:
    """Whether the tail of a failed trial's output blames GPU memory."""
    return any(re.search(message, text) for message in _MESSAGES)
