"""The command line of a trial whose machine has not yet said what it ran."""

from __future__ import annotations

import shlex

from ..engine import Group, GroupSpec
from ..record import Reader


def planned_command(reader: Reader, number: int) -> str:
    """Only its machine knows the output folder's path."""
    row = reader.trial(number)
    spec = GroupSpec.from_json(reader.groups()[row.group])
    work = Group(row.group, spec).work(row.call or spec.call or {}, row.parameters)
    folder = '"$REMOTETRIAL_OUTPUT_DIR"'
    words = (
        "".join(folder if p is None else shlex.quote(p) for p in w) for w in work["argv"] or ()
    )
    return " ".join(words) or work["script"]
