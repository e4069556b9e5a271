"""Digests of file contents."""

import hashlib
from pathlib import Path


def compute_file_digest(path: Path, algorithm: str = "sha256") -> str:
    """Return the hexadecimal digest of the content of `path`."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return digest.hexdigest()
