"""Runs `setup` in a shell, and works out from that shell's notes what trials must inherit."""

from __future__ import annotations

import contextlib
import os
import re
import resource
from collections.abc import Iterator, Mapping

from .. import startup_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Inherited, Plan

NOTES_FD = 7  # one digit, for dash; not 3 or 9, which scripts like to use

# By `ulimit`'s flag: the resource, and the unit in which bash counts it.
_LIMITS = {
    "c": ("CORE", 1024),
    "d": ("DATA", 1024),
    "f": ("FSIZE", 1024),
    "l": ("MEMLOCK", 1024),
    "n": ("NOFILE", 1),
    "s": ("STACK", 1024),
    "t": ("CPU", 1),
    "u": ("NPROC", 1),
    "v": ("AS", 1024),
}

# The shell's notes are entries NAME=VALUE, each ended by NUL, as `env -0` writes them.
_NOTE_LIMITS = (
    '__rt_limits() { printf __RT_LIMITS=; umask; [ -z "${BASH_VERSION-}" ] || '
    f"for __rt in {' '.join(_LIMITS)}; do ulimit -S$__rt; done; printf '\\0'; }} >&{NOTES_FD}; "
)
_ON_EXIT = f"trap '__rt_limits; /usr/bin/env -0 >&{NOTES_FD}' EXIT; __rt_limits; "

# A failing line ends the setup. Lines inside sourced files and functions do not, since conda's
# and other people's scripts are not written for `set -e`.
_STRICT = (
    "trap '__rt=$?; [ ${#BASH_SOURCE[@]} -gt 0 ] || "
    f"""{{ printf "__RT_ABORTED=1\\0" >&{NOTES_FD}; exit $__rt; }}' ERR; """
)

# To the shell, the failure of `a` in `a && b` is no error. So each command's status is noted as
# the next one begins. The last argument gives `$_` its value back.
_NOTE_FAILURES = (
    "__rt_last=; __rt_step() { [ $1 = 0 ] || "
    f"""printf '__RT_FAILED=%s %s\\0' $1 "$__rt_last" >&{NOTES_FD}; """
    """__rt_last="$2 $BASH_COMMAND"; }; trap '__rt_step $? $LINENO "$_"' DEBUG; """
)

# A login profile may reset PATH. What it dropped goes behind what it set.
_RESTORE_PATH = (
    '__rt=$IFS; IFS=:; for __rt_p in $__RT_PATH; do case ":$PATH:" in *":$__rt_p:"*) ;; '
    "*) PATH=$PATH:$__rt_p;; esac; done; IFS=$__rt; PATH=${__RT_FIRST:+$__RT_FIRST:}$PATH; "
    'cd "$__RT_CWD"; unset __RT_PATH __RT_FIRST __RT_CWD; '
)

# `conda activate` is a shell function that only an interactive start-up file defines.
_HOOKS = {
    "conda": (
        'if [ "$(type -t conda)" != function ]; then for __p in "$(command -v conda)" '
        '"$CONDA_EXE" {~/,~/.,/opt/}{miniforge3,miniconda3,anaconda3,mambaforge,conda}/bin/conda; '
        'do if [ -x "$__p" ]; then eval "$("$__p" shell.bash hook)"; break; fi; done; fi; '
    ),
    "micromamba": (
        'if [ "$(type -t micromamba)" != function ]; then for __p in "$(command -v micromamba)" '
        '"$MAMBA_EXE" ~/.local/bin/micromamba; do if [ -x "$__p" ]; then '
        'eval "$("$__p" shell hook -s bash)"; break; fi; done; fi; '
    ),
}

_QUESTION = re.compile(
    r"(?:\[+|\(\(.*|test|[efp]?grep|command +-[vV]|type|which|hash|cmp|diff)(?:\s|$)|.*/dev/null"
)
_ENDS_IN_CD = re.compile(r"(?:^|[\n;&])\s*((?:cd|pushd)\s[^\n;&|#]*)(?:[\s;]|#.*(?:\n|\Z))*\Z")
_SHELLS_OWN = ("", "_", "SHLVL", "OLDPWD", "REMOTETRIAL_SIGNAL_ID")


class Setup:
    """One run of a plan's `setup` in the folder `cwd`. `notes` gathers what the shell tells."""

    def __init__(self, plan: Plan, cwd: str) -> None:
        self.notes = bytearray()
        self._plan = plan
        self._lines = plan["setup"] or ""
        self._cwd = cwd
        self._logs_in = not (plan["local"] or plan.get("image"))

    def argv(self) -> list[str]:
        """Our own part shares the user's first line, so the shell's line numbers are theirs."""
        shell, lines = self._plan["shell"], self._lines
        # The login profile may have changed the config's variables, so they are set again.
        prelude = "".join(
            f'export {name}="$__RT_ENV_{name}" 2>/dev/null; unset __RT_ENV_{name}; '
            for name in self._plan["env"]
        )
        prelude += _RESTORE_PATH + _NOTE_LIMITS + _ON_EXIT
        if os.path.basename(shell) == "bash":
            prelude += "".join(hook for name, hook in _HOOKS.items() if name in lines)
            prelude += _STRICT + _NOTE_FAILURES
        else:
            prelude += "set -e; "
        return [shell, "-lc" if self._logs_in else "-c", prelude + lines, "setup"]

    def variables(self) -> dict[str, str]:
        plan = self._plan
        return {
            **plan["variables"],
            **{f"__RT_ENV_{name}": value for name, value in plan["env"].items()},
            "__RT_PATH": plan["variables"].get("PATH", os.defpath),
            "__RT_FIRST": plan["path"] or "",
            "__RT_CWD": self._cwd,
        }

    def _entries(self) -> list[tuple[str, str]]:
        return [os.fsdecode(entry).partition("=")[::2] for entry in bytes(self.notes).split(b"\0")]

    def _exported(self) -> dict[str, str]:
        return {
            name: value
            for name, value in self._entries()
            if name not in _SHELLS_OWN and not name.lower().startswith("__rt")
        }

    def _failures(self) -> list[tuple[str, str, str]]:
        """The exit status of each command that failed, the command, and the line that it is on."""
        lines, found = self._lines.split("\n"), []
        for name, value in self._entries():
            note = re.fullmatch(r"(\d+) (\d+) (.*)", value, re.DOTALL)
            if name == "__RT_FAILED" and note and 0 < int(note[2]) <= len(lines):
                first = last = int(note[2]) - 1
                while first and lines[first - 1].rstrip().endswith(("\\", "&&", "||")):
                    first -= 1
                while lines[last:-1] and lines[last].rstrip().endswith(("\\", "&&", "||")):
                    last += 1
                found.append((note[1], note[3], " ".join(lines[first : last + 1])))
        return found

    def has_passed(self, status: int) -> bool:
        """A last line such as `[ -f x ] && . x` leaves a status that is no failure."""
        if status and b"__RT_ABORTED=" not in self.notes and (failures := self._failures()):
            _, command, line = failures[-1]
            return bool(_QUESTION.match(command) and re.search(r"&&[^;]*$", line))
        return not status

    def error(self, status: int, errors: str) -> str | None:
        """What is wrong, where the status and the shell's own `errors` would not tell."""
        home = os.path.expanduser("~")
        if not self.notes and self._logs_in and "syntax error" not in errors.lower():
            return startup_files.takeover(home)
        if not status and not self._exported():
            return "it replaced its shell or its EXIT trap"
        missing = re.findall(r"([\w.-]+): command not found", errors) if status else []
        return startup_files.interactive_only(home, missing[-1]) if missing else None

    def result(self, errors: str) -> Inherited:
        exported, warnings = self._exported(), list(dict.fromkeys(self._doubts(errors)))
        extended = {
            name: value
            for name, value in self._plan["env"].items()
            if re.search(rf"(?:^|[\s:,;]){re.escape(value)}(?:$|[\s:,;])", exported.get(name, ""))
        }
        dumps = [value.split() for name, value in self._entries() if name == "__RT_LIMITS"]
        changes = zip(["umask", *_LIMITS], dumps[0], dumps[-1])
        limits = {flag: after for flag, before, after in changes if before != after}
        return {"variables": exported, "extended": extended, "limits": limits, "warnings": warnings}

    def _doubts(self, errors: str) -> Iterator[str]:
        for status, command, line in self._failures():
            word = re.escape(command.split(" ")[0])
            is_handled = "||" in line or re.search(rf"\b(?:if|elif|while|until)\s[^;]*{word}", line)
            if "&&" in line and not (is_handled or _QUESTION.match(command)):
                said = re.findall(rf"(?m)^.*{word}.*$", errors) or errors.strip().split("\n")
                yield (
                    f"in `setup`, `{command[:100]}` failed with status {status}, so the rest of "
                    f"its line did not run. {said[-1][:200]}"
                ).strip()
        moved = _ENDS_IN_CD.search(self._lines)
        folder = self._exported().get("PWD", self._cwd)
        if moved and os.path.realpath(folder) != os.path.realpath(self._cwd):
            step = moved[1].strip()
            yield (
                f"`{step}` at the end of `setup` does not move the trials. Start `command` with "
                f"`{step} &&` instead."
            )


def limit_lines(limits: Mapping[str, str]) -> str:
    """The same as `limited`, for a shell that does not descend from this process."""
    lines = (f"umask {n}" if f == "umask" else f"ulimit -S -{f} {n}" for f, n in limits.items())
    return "".join(f"{line} 2>/dev/null\n" for line in lines)


@contextlib.contextmanager
def limited(limits: Mapping[str, str]) -> Iterator[None]:
    """Gives this process `setup`'s umask and soft limits for a moment, for a child to inherit."""
    with contextlib.ExitStack() as undo:
        for flag, text in limits.items():
            if flag == "umask":
                undo.callback(os.umask, os.umask(int(text, 8)))
                continue
            name, unit = _LIMITS[flag]
            which = getattr(resource, f"RLIMIT_{name}")
            before = resource.getrlimit(which)
            soft = int(text) * unit if text.isdigit() else resource.RLIM_INFINITY
            with contextlib.suppress(ValueError, OSError):  # root's `setup` raised the hard limit
                resource.setrlimit(which, (soft, before[1]))
                undo.callback(resource.setrlimit, which, before)
        yield
