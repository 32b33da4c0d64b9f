"""A JSON Schema for editors."""

from __future__ import annotations

import copy
from typing import Any

from .keys import CONFIG
from .nni import NNI_KEYS


def schema() -> dict[str, Any]:
    """Describes the documented spellings. The reader also takes other cases and quoted numbers."""
    top = CONFIG.schema()
    top["properties"] |= {
        name: {"description": "An NNI key: see docs/nni.md."} for name in NNI_KEYS
    }
    top["properties"]["$schema"] = {"type": "string"}
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "remotetrial config"}
    return copy.deepcopy(heading | top)
