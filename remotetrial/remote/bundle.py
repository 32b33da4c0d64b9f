"""The runner as one message: a small loader, then its modules, imported from memory."""

from __future__ import annotations

import functools
import json
import marshal
import threading
import zlib
from pathlib import Path

from ..code.library import file_of
from ..runner.protocol import Attach

# `i` is the buffered standard input. Sources stay compressed, to keep an idle runner small.
# A file name in angle brackets would cost tracebacks their source lines.
_LOADER = """
import sys, marshal, zlib, json
from _frozen_importlib import ModuleSpec
class Bundle:
    def __init__(self, modules):
        self.modules = modules
    def find_spec(self, name, path=None, target=None):
        if name in self.modules:
            return ModuleSpec(name, self, is_package=self.modules[name][0])
    def create_module(self, spec):
        return None
    def exec_module(self, module):
        name = module.__name__
        exec(compile(self.get_source(name), "bundle:" + name, "exec"), vars(module))
    def get_source(self, name):
        return zlib.decompress(self.modules[name][1]).decode()
sys.meta_path.insert(0, Bundle(marshal.load(i)))
import runner.attach
runner.attach.main(json.loads({call!r}))
"""
_PORTABLE_MARSHAL = 2
_PACKING = threading.Lock()


def loader(call: Attach) -> bytes:
    """A program that reads `modules()` from `i`, and hands `call` to the runner's entry."""
    return _LOADER.format(call=json.dumps(call)).encode()


def modules() -> bytes:
    with _PACKING:  # all machines ask at once, each from a thread of its own
        return _packed()


@functools.cache
def _packed() -> bytes:
    home = Path(__file__).parents[1]
    found = {}
    for path in sorted((home / "runner").rglob("*.py")):
        name = ".".join(path.relative_to(home).with_suffix("").parts)
        is_package = path.stem == "__init__"
        if path.name != "protocol.py":  # types only
            found[name.removesuffix(".__init__")] = is_package, zlib.compress(path.read_bytes())
    return marshal.dumps(found, _PORTABLE_MARSHAL)


def nvml_source() -> bytes:
    """pynvml, for a machine that has the driver's library and no `nvidia-smi`."""
    return file_of("pynvml", "nvidia-ml-py").read_bytes()
