"""Names the data that `.gitignore` keeps out of the copy, since a script may quietly do without."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

_DATA = re.compile(
    r"\.(bin|pkl|pickle|np[yz]|csv|tsv|jsonl?|txt|parquet|arrow|h5|hdf5|mat|tfrecords?|pth?|ckpt"
    r"|safetensors|onnx|model|vocab|joblib|db|sqlite3?|ya?ml|zip|gz|jpe?g|wav)$",
    re.IGNORECASE,
)
_DATA_FOLDER = re.compile(r"data(sets?)?|corpus|vocab|weights|pretrained", re.IGNORECASE)
# What tools and earlier training runs leave behind.
_BY_PRODUCT = re.compile(
    r"(^|/)(\.[^/]*|v?env|node_modules|build|dist|[^/]*\.egg-info|wandb|mlruns|multirun|runs"
    r"|(lightning_)?logs?|out(puts?)?|results?|checkpoints?|htmlcov)(/|$)"
)
_LINK = re.compile(r"""\s*ln(?: +-[sfnrvT]+)+ +[^\s-]\S* +(["']?)(?:\./)?([\w./-]+)\1\s*""")
_MOST_NAMED = 5
_MOST_LOOKED_AT = 200  # entries of one ignored folder


def data_notice(
    root: Path, kept_back: Mapping[str, str], ignore_files: Sequence[str], setup: str | None
) -> str | None:
    """`kept_back` maps paths to their ignore files. Only Git's own has other aims than ours."""
    linked = set(_links(setup or ""))
    paths = [
        path
        for path, ignore_file in kept_back.items()
        if ignore_file.endswith(".gitignore") and not _BY_PRODUCT.search(path)
        if path not in linked and _is_data(root / path)
    ]
    if not paths or ignore_files[-1] == ".gitignore":
        return None
    more = f" and {len(paths) - _MOST_NAMED} more" if paths[_MOST_NAMED:] else ""
    return (
        f"Not copied to the machines, because .gitignore names them: "
        f"{', '.join(paths[:_MOST_NAMED])}{more}. If trials read one, add "
        f"`data: [{paths[0]}]` to the config, or the line `{bring_back(root, paths[0])}` to "
        f"{ignore_files[-1]}. If not, name it there without the `!`."
    )


def bring_back(root: Path, path: str) -> str:
    """The rule that has an ignored path copied. For a folder, that means all that is in it."""
    rule = "!" + re.sub(r"([*?\[\\])", r"\\\1", path)
    return f"{rule}/**" if os.path.isdir(root / path) else rule


def _links(setup: str) -> Iterator[str]:
    """The paths that plain `ln -s SOURCE PATH` commands make in the copy."""
    for command in re.split(r"&&|[;\n]", re.sub(r"(?m)(^|\s)#.*", "", setup)):
        if re.search(r"\b(cd|pushd)\b", command):
            return
        if match := _LINK.fullmatch(command):
            yield match[2]


def _is_data(path: Path) -> bool:
    if not os.path.isdir(path):
        return bool(_DATA.search(path.name))
    if os.path.exists(path / "pyvenv.cfg") or os.path.exists(path / "conda-meta"):
        return False
    inside = (name for _, _, names in os.walk(path) for name in ["", *names])
    return bool(_DATA_FOLDER.fullmatch(path.name)) or any(
        map(_DATA.search, itertools.islice(inside, _MOST_LOOKED_AT))
    )
