"""Turns what users write, in our keys or in NNI's, into checked settings, and back."""

from .dump import dump_config, dump_machine_keys, dump_machines
from .jobs import defaults_file, read_job
from .keywords import (
    read_changes,
    read_environment,
    read_machines,
    read_run,
    read_search,
    read_time,
    read_trial,
)
from .machines import with_defaults
from .reading import read_config, restore_config, schema
from .warnings import idle_settings, space_warnings
from .yaml_output import to_yaml

__all__ = [
    "defaults_file",
    "dump_config",
    "dump_machine_keys",
    "dump_machines",
    "idle_settings",
    "read_changes",
    "read_config",
    "read_environment",
    "read_job",
    "read_machines",
    "read_run",
    "read_search",
    "read_time",
    "read_trial",
    "restore_config",
    "schema",
    "space_warnings",
    "to_yaml",
    "with_defaults",
]
