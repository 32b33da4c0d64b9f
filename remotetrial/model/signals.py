"""Signals by Linux's numbers, which machines report whatever system the dispatcher is on."""

from __future__ import annotations

SIGHUP, SIGPIPE = 1, 13

_NAMES = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP "
    "TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
SIGNAL_NAMES = {number: f"SIG{name}" for number, name in enumerate(_NAMES.split(), 1)}
