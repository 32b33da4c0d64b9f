"""The runner as one message: a small loader, then its modules, imported from memory."""

from __future__ import annotations

import functools
import json
import marshal
import zlib
from importlib.util import find_spec
from pathlib import Path

from ..errors import Error
from .link import Message

# `i` is the buffered standard input. Sources stay compressed, to keep an idle runner small.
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
        exec(compile(self.get_source(name), "<%s>" % name, "exec"), vars(module))
    def get_source(self, name):
        return zlib.decompress(self.modules[name][1]).decode()
sys.meta_path.insert(0, Bundle(marshal.loads(i.read({size}))))
import runner.attach
runner.attach.main(json.loads({call!r}))
"""
_PORTABLE_MARSHAL = 2


def loader(call: Message) -> bytes:
    """A program that reads `modules()` from `i`, and hands `call` to the runner's entry."""
    return _LOADER.format(size=len(modules()), call=json.dumps(call)).encode()


@functools.cache
def modules() -> bytes:
    home = Path(__file__).parents[1]
    found = {}
    for path in sorted((home / "runner").rglob("*.py")):
        name = ".".join(path.relative_to(home).with_suffix("").parts)
        is_package = path.stem == "__init__"
        found[name.removesuffix(".__init__")] = is_package, zlib.compress(path.read_bytes())
    return marshal.dumps(found, _PORTABLE_MARSHAL)


def nvml_source() -> bytes:
    """pynvml, for a machine that has the driver's library and no `nvidia-smi`."""
    spec = find_spec("pynvml")
    if spec is None or spec.origin is None:
        raise Error("nvidia-ml-py, which remotetrial needs, is missing. Install remotetrial again.")
    return Path(spec.origin).read_bytes()
