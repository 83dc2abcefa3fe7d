"""Copies a namespace to a file, and a file into a namespace of any layout."""

import asyncio
import gzip
import io
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from redstore.admin import export_lines, namespaces, scanning
from redstore.admin.reading import read_records
from redstore.admin.scanning import Progress
from redstore.admin.writing import Imported, RecordWriter
from redstore.errors import ConfigurationError, InvalidValueError
from redstore.keys import show
from redstore.limits import MIB
from redstore.records import KeyType, StoredRecord, registry
from redstore.transport import Transport

File: TypeAlias = str | os.PathLike[str] | BinaryIO

_STEP = 1000
_GZIP_LEVEL = 3  # Twice as fast as gzip's default, for a file that is a little larger.
_OTHER_PACKERS = (".bz2", ".xz", ".zst", ".zip", ".lz4", ".br", ".7z", ".tgz", ".tar", ".tar.gz")


@contextmanager
def _creating(file: File) -> Iterator[BinaryIO]:
    """Open a file that only its owner can read, and that appears only once it is whole."""
    if not isinstance(file, (str, os.PathLike)):
        yield file
        file.flush()
        return
    if os.path.exists(file) and not os.path.isfile(file):
        with open(file, "wb") as device:
            yield device
        return
    path = Path(file).resolve()
    try:
        descriptor, draft = tempfile.mkstemp(".part", path.name[:100] + ".", path.parent)
    except OSError as error:
        error.filename = os.fspath(file)  # The draft's name would mean nothing to the caller.
        raise
    try:
        with open(descriptor, "wb") as output:
            yield output
            output.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise


@contextmanager
def _output(file: File) -> Iterator[io.BufferedIOBase | BinaryIO]:
    """Like `_creating`, and compressed if the name says so."""
    name = os.fspath(file).lower() if isinstance(file, (str, os.PathLike)) else ""
    if name.endswith(_OTHER_PACKERS):
        raise InvalidValueError(
            "An export is plain or gzip. End its name with .jsonl or .jsonl.gz."
        )
    with _creating(file) as plain:
        if name.endswith(".gz"):
            with io.BufferedWriter(gzip.GzipFile("", "wb", _GZIP_LEVEL, plain), MIB) as packed:
                yield packed
        else:
            yield plain


@contextmanager
def _rereadable(file: File) -> Iterator[BinaryIO]:
    if isinstance(file, (str, os.PathLike)):
        with open(file, "rb") as opened, _rereadable(opened) as source:
            yield source
    elif file.seekable():
        yield file
    else:
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy


def _in_order(counts: Counter[str]) -> Counter[str]:
    names = (record_type.plural for record_type in registry().types.values())
    return Counter({name: counts[name] for name in names if counts[name]})


async def _check(records: Iterator[StoredRecord], progress: Progress | None) -> Counter[str]:
    found: Counter[str] = Counter()
    for done, record in enumerate(records, 1):
        found[record.type.plural] += 1
        if done % _STEP == 0:
            await asyncio.sleep(0)
            if progress:
                progress("Checking", done, None)
    return found


class Transfer:
    """The part of `Admin` that exports and imports."""

    _transport: Transport

    async def export_file(self, file: File, *, progress: Progress | None = None) -> dict[str, int]:
        """Write every record as JSON Lines.

        Args:
            file: A path, which is compressed if it ends in .gz, or a binary file.

        Returns:
            The number of records of each type.

        Raises:
            ConfigurationError: The namespace does not exist, or has keys of an unknown type.
            CorruptDataError: A record is damaged.
        """
        transport = self._transport
        counts: Counter[str] = Counter()
        written = 0

        async def copy(partition: int, key: KeyType, ids: list[bytes]) -> None:
            nonlocal written
            if key.role == "unknown":
                raise ConfigurationError(
                    f"{show(ids[0])} is no key that this release knows, so an export would "
                    "lack it. Use the release that wrote it, or delete it."
                )
            if record_type := key.main_of:
                async for record in read_records(transport, partition, record_type, ids):
                    record.check()  # What is damaged would make the file unfit to import.
                    for line in export_lines.dump_record(record):
                        output.write(line)
                        written += 1
                    counts[record_type.plural] += 1
                if progress:
                    progress("Exporting", counts.total(), None)

        if await namespaces.is_missing(transport):
            raise ConfigurationError(f"{await namespaces.explain(transport)} Nothing was exported.")
        with _output(file) as output:
            output.write(export_lines.dump_header(transport.layout.namespace))
            await scanning.visit(transport, copy)
            output.write(export_lines.dump_end(written))
        return {it.plural: counts[it.plural] for it in registry().types.values()}

    async def import_file(
        self,
        file: File,
        *,
        overwrite: bool = False,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Imported:
        """Check a whole export, then store it.

        Args:
            file: A path or a binary file, plain or gzip.
            overwrite: Replace the records that exist, instead of keeping them.

        Returns:
            What was written, kept and expired. In a dry run, `written` counts all the file holds.

        Raises:
            InvalidValueError: The file has a fault. Nothing was written.
        """
        from redstore.admin.import_lines import ExportReader  # Its pydantic types load slowly.

        with _rereadable(file) as source:
            reader = ExportReader(source)
            try:
                found = await _check(reader.records(check=True), progress)
            except InvalidValueError as error:
                raise InvalidValueError(f"{error} Nothing was imported.") from None
            if dry_run:
                return Imported(_in_order(found))
            writer = RecordWriter(self._transport, reader.export_id, b"1" if overwrite else b"0")
            try:
                for done, record in enumerate(reader.records(check=False), 1):
                    await writer.add(record)
                    if progress and done % _STEP == 0:
                        progress("Importing", done, found.total())
                await writer.finish()
            finally:
                writer.cancel()
            return Imported(*map(_in_order, vars(writer.outcome).values()))
