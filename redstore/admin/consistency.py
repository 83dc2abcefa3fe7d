"""Checks that every record can be read and that the indexes match them, and repairs the indexes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from redstore.admin import namespaces, scanning
from redstore.admin.health import Check, Status
from redstore.admin.reading import read_records
from redstore.admin.scanning import Progress
from redstore.admin.writing import RecordWriter
from redstore.errors import CorruptDataError
from redstore.keys import show
from redstore.records import KeyType, RecordType, StoredRecord
from redstore.transport import Script, Transport
from redstore.transport.scripts import Argument

_CHECK = Script("admin/check")
_REPAIR = Script("admin/repair")
_EXAMPLES = 3


@dataclass
class _Faults:
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, *found: str) -> None:
        self.count += len(found)
        self.examples = list(dict.fromkeys([*self.examples, *found]))[:_EXAMPLES]


async def check_data(
    transport: Transport, *, repair: bool, progress: Progress | None
) -> list[Check]:
    layout = transport.layout
    if await transport.read(layout.home, "EXISTS", layout.key(layout.home, b"layout")):
        return await _Audit(transport, repair=repair).run(progress)
    # Any write records this store's layout, so the keys must first show that it is the right one.
    audit = _Audit(transport, repair=False)
    checks = await audit.run(progress)
    if not audit.keys:
        # On a server that has no namespace yet, this is a check before the first start.
        status: Status = "fail" if await namespaces.neighbours(transport) else "warn"
        detail = await namespaces.explain(transport)
        return [Check("namespace", status, detail, "Check its name and the URL."), *checks]
    if repair and not audit.unknown.count:
        return await _Audit(transport, repair=True).run(progress)
    remedy = (
        "Restart a worker: its first write records the layout."
        if audit.unknown.count
        else "Run `redstore doctor --repair`."
    )
    return [Check("layout", "fail", "the key that records it is gone", remedy), *checks]


class _Audit:
    """One pass over a namespace. It is safe beside running workers: each script decides anew."""

    def __init__(self, transport: Transport, *, repair: bool) -> None:
        self._transport = transport
        self._repair = repair
        self._records = self.keys = 0
        self._unchecked: set[KeyType] = set()
        self._indexes, self._damaged, self.unknown = _Faults(), _Faults(), _Faults()

    async def run(self, progress: Progress | None) -> list[Check]:
        async def check(partition: int, key: KeyType, ids: list[bytes]) -> None:
            try:
                await self._check(partition, key, ids)
            except CorruptDataError as error:
                self._damaged.add(str(error))

        self.keys = await scanning.visit(self._transport, check, progress, "Checking keys")
        return list(self._findings())

    async def _look(self, partition: int, *arguments: Argument) -> tuple[Any, list[bytes]]:
        script = _REPAIR if self._repair else _CHECK
        rest, *faults = await self._transport.run_in(partition, script, *arguments)
        self._indexes.add(*map(show, faults))
        return rest, faults

    async def _check(self, partition: int, key: KeyType, ids: list[bytes]) -> None:
        if key.role == "unknown":
            self.unknown.add(*map(show, ids))
        elif key.main_of:
            await self._check_records(partition, key.main_of, ids)
        elif key.record:
            await self._look(partition, "orphans", key.record.path, key.name, *ids)
        elif key.role == "index" and key not in self._unchecked:
            rest: list[bytes] | None = [b"0", *ids]
            while rest:
                rest, _ = await self._look(partition, "indexes", key.name, *rest)
            if rest is None:
                self._unchecked.add(key)

    async def _check_records(
        self, partition: int, record_type: RecordType, ids: list[bytes]
    ) -> None:
        torn: list[bytes] = []
        if len(record_type.keys) > 1:
            _, torn = await self._look(partition, "torn", record_type.path, *ids)
        readable, main = [], record_type.main.encode()
        async for record in read_records(self._transport, partition, record_type, ids):
            self._records += 1
            is_torn = torn and b"%b%b:%b" % (record.prefix, main, record.id) in torn
            if is_torn and not (self._repair or record.wrong_type):
                continue
            try:
                record.check()
            except CorruptDataError as error:
                self._damaged.add(str(error))
                continue
            readable.append(record.id)
            if is_torn and record_type.spare:  # Writing it anew derives those keys again.
                await self._rewrite(record)
        await self._look(partition, "records", record_type.path, *readable)

    async def _rewrite(self, record: StoredRecord) -> None:
        revision = record.parts[record.type.name][b"revision"]
        writer = RecordWriter(self._transport, "", b"=" + revision)
        await writer.add(record)
        await writer.finish()
        if not writer.outcome.written.total():
            self._damaged.add(f"{show(record.key)} changed during its repair. Run it again.")

    def _findings(self) -> Iterator[Check]:
        indexes, damaged, unknown = self._indexes, self._damaged, self.unknown
        where = f"{indexes.count:,}, such as at {', '.join(indexes.examples)}"
        if not indexes.count:
            yield Check("indexes", "ok", "they match the records")
        elif self._repair:
            yield Check("indexes", "ok", f"faults repaired: {where}")
        else:
            yield Check("indexes", "fail", f"faults: {where}", "Run `redstore doctor --repair`.")
        if damaged.count:
            yield Check("records", "fail", f"{damaged.count:,} damaged", " ".join(damaged.examples))
        else:
            yield Check("records", "ok", f"{self._records:,} read, none damaged")
        if unknown.count:
            names = ", ".join(unknown.examples)
            detail = f"{unknown.count:,} of no known type or partition: {names}"
            yield Check("keys", "fail", detail, "Use the release that wrote them, or delete them.")
