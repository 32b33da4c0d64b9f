"""NVML for a simulated machine: the real pynvml on a library of our own (see nvml.c)."""

import importlib.util
import shutil
import subprocess
from pathlib import Path

from tests.support.needs import need


def compile_library(folder):
    """Builds libnvidia-ml.so.1 in `folder`, and returns the folder."""
    need("cc", shutil.which("cc"), "install a C compiler")
    source = Path(__file__).with_suffix(".c")
    command = ["cc", "-w", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source]
    subprocess.run(command, check=True)
    return folder


def nvml_environ(library, gpus):
    """The variables with which pynvml reads `gpus`, a SimulatedGpus."""
    (gpus.folder / "nvml").mkdir(exist_ok=True)
    return {"LD_LIBRARY_PATH": str(library), "SIMULATED_MACHINE": str(gpus.folder)}


def pynvml_source():
    return Path(importlib.util.find_spec("pynvml").origin).read_text()
