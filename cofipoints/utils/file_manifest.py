"""Output directories, whose manifest records the files that a command may replace."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cofipoints.errors import CofiError
from cofipoints.utils.file_digest import compute_file_digest
from cofipoints.utils.file_lock import acquire_lock
from cofipoints.utils.file_migration import is_legacy_output, migrate_directory
from cofipoints.utils.file_writer import OverwritePredicate, Writer, replace_file, translate_errors

type Contents = Mapping[str, str | bytes | None]  # by relative path; None deletes the file

MANIFEST_NAME = ".cofi-manifest.json"
_FORMAT = 1


class Manifest(BaseModel):
    """The content of the manifest file."""

    format: int = _FORMAT
    files: dict[str, list[str]] = {}  # SHA-256 by relative path; several during a replacement
    sources: list[str] = []  # the result directories of a report, as relative paths


def load_manifest(directory: Path) -> Manifest:
    """Return the manifest of `directory`, or an empty one if it has none."""
    path = directory / MANIFEST_NAME
    try:
        manifest = Manifest.model_validate_json(path.read_bytes() if path.is_file() else "{}")
    except ValidationError:
        raise CofiError(f"{path} is damaged; delete it") from None
    if manifest.format > _FORMAT:
        raise CofiError(f"{path} has format {manifest.format}; upgrade cofipoints")
    return manifest


@dataclass(frozen=True)
class OutputDirectory:
    """A directory in which a command writes several files."""

    path: Path
    writer: Writer = field(default_factory=Writer)
    can_overwrite: OverwritePredicate = lambda _: False  # for files that do not match the manifest

    def check_files(self, names: Collection[str], unchanged_names: Collection[str] = ()) -> None:
        """Raise `CofiError` if one of the files is an input, read-only, foreign or edited."""
        accepted_paths = [
            self.path / name for name in (*self.filter_replaceable(names), *unchanged_names)
        ]
        for name in names:
            self.writer.check_writable(self.path / name, accepted_paths.__contains__)

    def filter_replaceable(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` that are existing, unedited outputs."""
        with translate_errors(self.path):
            digests = migrate_directory(self.path) | load_manifest(self.path).files
            return [name for name in names if self._is_output(self.path / name, digests.get(name))]

    def write_files(self, *stages: Contents, sources: list[str] | None = None) -> None:
        """Check all files, and then replace each one atomically, in order.

        Until the last replacement the manifest accepts old and new contents, so that a rerun
        after a kill succeeds. `sources` is a new value for `Manifest.sources`.
        """
        steps = [
            (name, content.encode() if isinstance(content, str) else content)
            for stage in stages
            for name, content in stage.items()
        ]
        final = {
            name: [] if content is None else [_compute_digest(content)] for name, content in steps
        }
        self.check_files(final, [name for name in final if self._read_digests(name) == final[name]])
        # The lock permits one fixed temporary name, so a rerun deletes the file that a kill left.
        temporary_stem = _compute_digest(bytes(self.path.absolute()))[:16]
        with (
            translate_errors(self.path),
            acquire_lock(self.path / ".cofi-lock", timeout_seconds=60),
        ):
            manifest = load_manifest(self.path)
            manifest.sources = sources or manifest.sources
            pending = {name: self._read_digests(name) for name in final}
            for name, content in steps:
                pending[name] += [] if content is None else [_compute_digest(content)]
            for name, content in [
                _serialize_manifest(manifest, pending),
                *steps,
                _serialize_manifest(manifest, final),
            ]:
                if content is None:
                    (self.path / name).unlink(missing_ok=True)
                else:
                    with replace_file(self.path / name, temporary_stem) as file:
                        file.write(content)

    def _read_digests(self, name: str) -> list[str]:
        return [compute_file_digest(self.path / name)] if (self.path / name).is_file() else []

    def _is_output(self, path: Path, digests: list[str] | None) -> bool:
        if not path.is_file():
            return False
        if digests is None:
            return self.can_overwrite(path) or is_legacy_output(path)
        content = path.read_bytes()
        variants = content, content.replace(b"\r\n", b"\n")  # git may convert line endings
        return self.can_overwrite(path) or any(
            _compute_digest(variant) in digests for variant in variants
        )


def _serialize_manifest(manifest: Manifest, updates: dict[str, list[str]]) -> tuple[str, bytes]:
    files = {
        name: digests for name, digests in sorted((manifest.files | updates).items()) if digests
    }
    text = Manifest(files=files, sources=manifest.sources).model_dump_json(indent=1)
    return MANIFEST_NAME, f"{text}\n".encode()


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
