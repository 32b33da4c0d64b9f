"""One live run on one event loop: it joins the scheduler, the machines and the journal.

Other packages use only the names below. `Engine` takes commands, and gives events and a status.
"""

from .engine import Engine
from .groups import Call, Group, GroupSpec, template
from .hook import Hook
from .provenance import note_code
from .provisioning import Provisioner
from .reserves.obstacles import why_it_stalls
from .secrets import Secrets
from .slurm.dry_run import try_sbatch
from .trials.rereading import READING_KEYS
from .trials.states import Question

__all__ = [
    "READING_KEYS",
    "Call",
    "Engine",
    "Group",
    "GroupSpec",
    "Hook",
    "Provisioner",
    "Question",
    "Secrets",
    "note_code",
    "template",
    "try_sbatch",
    "why_it_stalls",
]
