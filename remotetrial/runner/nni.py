"""The variables that scripts written for NNI read."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def nni_variables(environ: Mapping[str, str], code_dir: str, local: bool) -> dict[str, str]:
    """NNI's variables for the trial whose own are in `environ`."""
    run, number = environ["REMOTETRIAL_RUN_ID"], environ["REMOTETRIAL_TRIAL_ID"]
    return {
        "NNI_PLATFORM": "local" if local else "remote",
        "NNI_EXP_ID": run,
        "NNI_TRIAL_JOB_ID": f"{run}-{number}",  # as nni.get_trial_id() gives it
        "NNI_TRIAL_SEQ_ID": number,
        "NNI_OUTPUT_DIR": environ["REMOTETRIAL_OUTPUT_DIR"],
        "NNI_SYS_DIR": environ["REMOTETRIAL_OUTPUT_DIR"],
        "NNI_CODE_DIR": code_dir,
    }
