"""Small files that survive a crash, and a power cut, whole or not at all."""

import json
import os
import uuid
from pathlib import Path
from typing import Any


def flush(*paths: Path) -> None:
    """Wait until these files, or these folders' entries, are on the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    draft = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        draft.write_text(text, "utf-8")
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    flush(path.parent)


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content))


def read_json(path: Path) -> Any:
    """The content, or None if the file is missing or mangled."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
