"""Naming a stored result after everything that decides it."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np


def _digest(value: np.ndarray | Path) -> str:
    content = value.read_bytes() if isinstance(value, Path) else value.tobytes()
    return hashlib.sha256(content).hexdigest()


def key_of(*parts: Any) -> str:
    """Parts are what JSON takes, arrays, and files, which count by their content."""
    text = json.dumps(parts, sort_keys=True, default=_digest)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
