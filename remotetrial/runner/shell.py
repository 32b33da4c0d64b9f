"""How commands and `setup` lines are handed to a shell."""

from __future__ import annotations

import os
from collections.abc import Mapping

EXPORTS_FD = 7  # one digit, for dash; not 3 or 9, which scripts like to use

# A failing line ends the setup. Lines inside sourced files and functions do not, since conda's
# and other people's scripts are not written for `set -e`.
_STRICT = "trap '__rt=$?; [ ${#BASH_SOURCE[@]} -gt 0 ] || exit $__rt' ERR; "

# A login profile may reset PATH. What it dropped goes behind what it set.
_RESTORE_PATH = (
    '__rt=$IFS; IFS=:; for __p in $__RT_PATH; do case ":$PATH:" in *":$__p:"*) ;; '
    "*) PATH=$PATH:$__p;; esac; done; IFS=$__rt; PATH=${__RT_FIRST:+$__RT_FIRST:}$PATH; "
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


def which(program: str, variables: Mapping[str, str], cwd: str = ".") -> str | None:
    folders = [""] if "/" in program else variables.get("PATH", os.defpath).split(":")
    for folder in folders:
        path = os.path.join(cwd, folder, program)
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return os.path.abspath(path)
    return None


def default_python(variables: Mapping[str, str], cwd: str) -> str | None:
    return which("python3", variables, cwd) or which("python", variables, cwd)


def find_shell() -> str:
    return which("bash", os.environ) or which("bash", {}) or "/bin/sh"


def setup_argv(shell: str, lines: str, *, login: bool) -> list[str]:
    """Runs `lines`, then writes the environment to `EXPORTS_FD`.

    Our own part is one line with the user's first, so the shell's line numbers are theirs.
    """
    prelude = f"trap '/usr/bin/env -0 >&{EXPORTS_FD}' EXIT; " + _RESTORE_PATH
    if os.path.basename(shell) == "bash":
        prelude += "".join(hook for name, hook in _HOOKS.items() if name in lines) + _STRICT
    else:
        prelude += "set -e; "
    return [shell, "-lc" if login else "-c", prelude + lines, "setup"]


def setup_variables(variables: Mapping[str, str], first: str | None, cwd: str) -> dict[str, str]:
    path = variables.get("PATH", os.defpath)
    return {**variables, "__RT_PATH": path, "__RT_FIRST": first or "", "__RT_CWD": cwd}


def parse_exports(dump: bytes) -> dict[str, str]:
    pairs = (os.fsdecode(entry).partition("=") for entry in dump.split(b"\0"))
    own = ("", "_", "SHLVL", "OLDPWD", "REMOTETRIAL_SIGNAL_ID")
    return {name: value for name, _, value in pairs if name not in own}
