"""A re-readable UTF-8 stream over a plain file, a compressed file, a workbook or a pipe."""

import codecs
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from compression import bz2, gzip, lzma, zlib, zstd
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import IO, Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from cofipoints.errors import ConfigError, DataError
from cofipoints.io.reader_options import InputSource, format_advice
from cofipoints.io.tables.base import SAMPLE_ROWS

MAX_EXPANSION, MIN_SIZE_LIMIT = 100, 1 << 27
MAX_LINE_SIZE, CHUNK_SIZE, _HEAD_CHUNK_SIZE = 1 << 20, 1 << 22, 1 << 16
_WORKBOOK_SUFFIXES = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstd.open}
_UNSUPPORTED_SIGNATURES = {
    rb"SQLite format 3\0|.{8}DUCK.\0": "databases are not supported; export the table as CSV",
    rb"version https://git-lfs": "this is a Git LFS pointer; fetch the data with `git lfs pull`",
}
_LIBRARY_ERRORS = (
    *(OSError, EOFError, ValueError, TypeError, OverflowError, RuntimeError, MemoryError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError),
    *(CalamineError, pa.ArrowException),
)
_ENCODING_ADVICE = "save it as UTF-8 CSV, or give its encoding, such as cp1252 or utf-16"


@contextmanager
def translate_errors(source: InputSource) -> Iterator[None]:
    """Raise a library's error about an input as a `DataError` that names the input."""
    try:
        yield
    except UnicodeError:
        encoding = source.encoding.removesuffix("-sig")
        raise DataError(f"{source.path}: this is not {encoding} text; {_ENCODING_ADVICE}") from None
    except _LIBRARY_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"cannot read {source.path}: {cause}") from None


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:  # macOS adds hidden members, which are skipped
        names = [name for name in archive.namelist() if re.search(r"(^|/)[^./][^/]*$", name)]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files; extract it, and name one of them")
        return archive.open(names[0])


class TextStream:
    """Text that can be read repeatedly. `head` holds its first lines."""

    def __init__(self, source: InputSource) -> None:
        self.source, self._suffix = source, source.path.suffix.lower()
        # A pipe can be read only once, so its content is buffered.
        self._buffer = source.path.read_bytes() if source.path.is_fifo() else None
        self._size_limit = MAX_EXPANSION * (len(self._buffer or "") or source.path.stat().st_size)
        if self._suffix in _WORKBOOK_SUFFIXES:
            self._buffer = self._read_sheet().to_csv(header=False, index=False).encode()
            csv_options = {"separator": ",", "quotes": True, "encoding": "utf-8"}
            self.source = source.model_copy(update=csv_options)
        elif source.sheet is not None:
            raise ConfigError(f"{source.path}: sheet has no effect, as this is not a workbook")
        with self._open_file() as file:
            signature = file.read(32)
        for pattern, cause in _UNSUPPORTED_SIGNATURES.items():
            if re.match(pattern, signature, re.DOTALL):
                raise DataError(f"{source.path}: {cause}")
        self.head = list(islice(self.iterate_lines(_HEAD_CHUNK_SIZE), SAMPLE_ROWS))
        if any("\0" in line for line in self.head):
            raise DataError(f"{source.path}: this is not text; {_ENCODING_ADVICE}")

    def iterate_chunks(self, skipped_lines: Iterable[str] = (), size: int = 0) -> Iterator[bytes]:
        """Yield UTF-8 chunks of whole lines, without the initial `skipped_lines`."""
        skipped_size = len("".join(skipped_lines).encode())
        with self._open_file() as file:
            blocks: Iterator[bytes] = iter(lambda: file.read(size or CHUNK_SIZE), b"")
            if codecs.lookup(self.source.encoding).name not in ("utf-8", "utf-8-sig"):
                blocks = map(str.encode, codecs.iterdecode(blocks, self.source.encoding))
            for chunk in self._align_to_lines(blocks):
                if not chunk.isascii():  # decoding validates it; concatenated files have many BOMs
                    chunk = chunk.decode().replace("\ufeff", "").encode()
                if len(chunk) > skipped_size:
                    yield chunk[skipped_size:]
                skipped_size = max(0, skipped_size - len(chunk))

    def iterate_lines(self, chunk_size: int = 0) -> Iterator[str]:
        """Yield each line with its terminator."""
        for chunk in self.iterate_chunks(size=chunk_size):
            yield from io.StringIO(chunk.decode(), newline="")

    def _align_to_lines(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        remainder, total_size = b"", 0
        for block in blocks:
            self._validate_size(total_size := total_size + len(block))
            if end := block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1:
                yield remainder + memoryview(block)[:end]
            remainder = block[end:] if end else remainder + block
            if len(remainder) > MAX_LINE_SIZE:
                raise ValueError(f"a line is longer than the limit of {MAX_LINE_SIZE:,} bytes")
        if remainder:
            yield remainder + b"\n"

    def _validate_size(self, size: int) -> None:
        if size > max(self._size_limit, MIN_SIZE_LIMIT):
            raise ValueError(f"it expands past the limit of {MAX_EXPANSION} times; extract it")

    @contextmanager
    def _open_file(self) -> Iterator[IO[bytes]]:
        decompress = (
            _open_zip if self._suffix == ".zip" else _OPENERS.get(self._suffix, nullcontext)
        )
        with translate_errors(self.source):
            raw = self.source.path.open("rb") if self._buffer is None else io.BytesIO(self._buffer)
            with raw, decompress(raw) as file:
                yield file

    def _read_sheet(self) -> pd.DataFrame:
        """Return the sheet that `sheet` selects, or else the only one that holds a table."""
        with self._open_file() as file:
            members = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
            self._validate_size(sum(member.file_size for member in members))
        with self._open_file() as file, pd.ExcelFile(file, engine="calamine") as workbook:
            names, selected = [str(name) for name in workbook.sheet_names], self.source.sheet
            sheets = [
                pd.read_excel(workbook, name, header=None, dtype=object, na_filter=False)
                for position, name in enumerate(names, start=1)
                if selected in (None, position) or str(selected) == name
            ]
        sheets = [sheet for sheet in sheets if not sheet.empty]
        sheets = [sheet for sheet in sheets if sheet.shape[1] > 1] or sheets
        if len(sheets) != 1:
            raise ValueError(f"{len(sheets)} of {names} hold data; {format_advice('sheet=NAME')}")
        return sheets[0]
