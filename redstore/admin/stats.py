"""Counts and weighs what a namespace holds."""

from collections import Counter
from dataclasses import dataclass, field

from redstore import codec
from redstore.admin import scanning
from redstore.admin.scanning import Progress
from redstore.admin.states import load_state
from redstore.mailboxes.backlog import Backlog, backlog
from redstore.records import KeyType, registry
from redstore.transport import Script, Transport

MEASURE = Script("admin/measure")


@dataclass
class Stats:
    """What a namespace holds. `bytes` is empty if the server does not tell sizes."""

    backlog: Backlog
    # Slots by state, the commonest first. None counts those that have only data.
    states: dict[str | None, int] = field(default_factory=dict)
    records: dict[str, int] = field(default_factory=dict)
    bytes: dict[str, int] = field(default_factory=dict)


class Counting:
    """The part of `Admin` that counts."""

    _transport: Transport

    async def stats(self, *, progress: Progress | None = None) -> Stats:
        """Count and weigh every key of the namespace.

        Args:
            progress: Told now and then how far it is.

        Returns:
            The backlog, the exact slots per state, and the records and bytes of each type.
        """
        states: Counter[str | None] = Counter()
        records = {it.plural: 0 for it in registry().types.values()}
        sizes: Counter[str] = Counter()

        async def measure(partition: int, key: KeyType, ids: list[bytes]) -> None:
            if key.role == "unknown":
                return
            each, flat = await self._transport.run_in(partition, MEASURE, key.name, *ids)
            others = "indexes" if key.role == "index" else "other"
            sizes[key.record.plural if key.record else others] += sum(each)
            if key.main_of:
                records[key.main_of.plural] += len(each) - each.count(0)
            for state, slots in codec.pairs(flat).items():
                states[load_state(state)] += int(slots)

        await scanning.visit(self._transport, measure, progress, "Counting keys")
        found = await backlog(self._transport, b"")
        told = all(size >= 0 for size in sizes.values())
        return Stats(found, dict(states.most_common()), records, dict(sizes) if told else {})
