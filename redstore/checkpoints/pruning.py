"""Removes checkpoints from a thread, with the fields that no other checkpoint needs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from redstore.checkpoints import fields
from redstore.checkpoints.fields import escape, order_of
from redstore.checkpoints.lists import PREFIX, SplitList, log_field
from redstore.checkpoints.thread import Thread
from redstore.errors import ConflictError
from redstore.keys import show
from redstore.paging import batches
from redstore.transport import Script, lists

_DROP = Script("checkpoints/drop")
_ATTEMPTS = 20
_PAGE = 1000
_SHARED = b"value", b"entry", b"transcript", b"run", b"part", b"log"
# Pruning reads every checkpoint, so `trim` spaces its runs to read about this many for each step.
_READS_PER_STEP = 32


@dataclass(slots=True)
class _Node:
    """What one checkpoint refers to."""

    ns: bytes
    member: bytes
    parent: bytes
    values: dict[bytes, bytes]  # the field of each channel's version
    run: str | None
    replayed: set[bytes]
    transcripts: list[tuple[bytes, int]]


# Given the checkpoints by position, the oldest first, it returns the positions to keep.
_Choice: TypeAlias = Callable[[dict[bytes, _Node]], set[bytes]]


async def prune(thread: Thread, choose: _Choice) -> None:
    """Keep the checkpoints that `choose` names, and the ancestors that they need."""
    for _ in range(_ATTEMPTS):
        epoch = await thread.read("HGET", b"epoch")
        if epoch is None or await _attempt(thread, epoch, choose):
            return
    raise ConflictError(f"Thread {show(thread.id)} kept changing while it was pruned. Try again.")


async def trim(thread: Thread, epoch: bytes, ns: bytes, count: int, keep: int) -> None:
    """Keep the last `keep` checkpoints of each namespace, now that `ns` has `count`.

    If the thread has left `epoch`, this is left to its next checkpoint.
    """

    def choose(nodes: dict[bytes, _Node]) -> set[bytes]:
        kept = newest(nodes, keep)
        dropped = [node for p, node in nodes.items() if not node.ns and p not in kept]
        if ns or not dropped:
            return kept
        # Each call of a subgraph has a namespace with its task's id, which nothing reads once
        # the step that made the call is gone.
        end = order_of(dropped[-1].member)
        heads = {node.ns: order_of(node.member) for node in nodes.values()}
        return {p for p in kept if escape(":") not in nodes[p].ns or heads[nodes[p].ns] > end}

    if count > keep and (count - keep) % max(1, count // _READS_PER_STEP) == 0:
        await _attempt(thread, epoch, choose)


def newest(nodes: dict[bytes, _Node], count: int = 1) -> set[bytes]:
    """The last `count` checkpoints of each namespace."""
    by_ns: dict[bytes, list[bytes]] = {}
    for position, node in nodes.items():
        by_ns.setdefault(node.ns, []).append(position)
    return {position for positions in by_ns.values() for position in positions[-count:]}


async def _attempt(thread: Thread, epoch: bytes, choose: _Choice) -> bool:
    names = set(await thread.read("HKEYS"))
    nodes = await _read_nodes(thread, names)
    if nodes is None:
        return False
    kept = _with_ancestors(choose(nodes), nodes, names)
    needed = await _needed_fields(thread, [nodes[position] for position in kept], names)
    owned: dict[bytes, list[bytes]] = {p: [] for p in reversed(nodes) if p not in kept}
    # Pending writes may arrive after their checkpoint was pruned.
    gone = {node.parent for node in nodes.values()} - nodes.keys()
    unused = []
    for field in names - needed:
        prefix, _, rest = field.partition(b":")
        position = rest.partition(b":")[2] if prefix == b"write" else rest
        if prefix in _SHARED or position in gone:
            unused.append(field)
        elif position in owned:
            owned[position].append(field)
    # A run goes on from a newest checkpoint without a new epoch. If we drop that one, its child
    # may need what we take for unused.
    count = None if newest(nodes) <= kept else len(nodes)
    # Checkpoints go before what they name, so an interruption leaves none that is incomplete.
    for page in batches([*owned.items(), *((b"", [field]) for field in unused)], _PAGE):
        if count == 0:
            break
        members = [nodes[position].member for position, _ in page if position]
        some = [field for _, its_fields in page for field in its_fields]
        expected = b"" if count is None else count
        epoch = await thread.transport.run(_DROP, thread.id, epoch, expected, *lists(members, some))
        if not epoch:
            return False
        count = count and count - len(members)
    return True


async def _read_nodes(thread: Thread, names: set[bytes]) -> dict[bytes, _Node] | None:
    """Every checkpoint by its position, the oldest first. None if one was removed meanwhile."""
    positions = fields.positions_among(names)
    wanted = [prefix + at for at in positions for prefix in (b"checkpoint:", b"links:")]
    found = await thread.get(wanted + [name for name in names if name.startswith(b"era:")])
    nodes = {}
    for position in positions:
        links = found[b"links:" + position]
        if links is None:
            return None
        ns = position.partition(b":")[0]
        parent, *versions = links.split(b"\n")
        header = fields.load_header(found[b"checkpoint:" + position], thread.key)
        nodes[position] = _Node(
            ns,
            fields.member_of(position, found.get(b"era:" + position)),
            b"%b:%b" % (ns, parent),
            {line.partition(b":")[0]: b"value:%b:%b" % (ns, line) for line in versions},
            header.run,
            set(map(escape, header.replayed)),
            [(escape(transcript), head) for transcript, head in header.transcripts],
        )
    return dict(sorted(nodes.items(), key=lambda pair: order_of(pair[1].member)))


def _with_ancestors(kept: set[bytes], nodes: dict[bytes, _Node], names: set[bytes]) -> set[bytes]:
    """Add, for each channel that is rebuilt from writes, the ancestors back to its last value."""
    # Not every checkpoint says which channels those are: a fork's first one does not.
    replayed: dict[bytes, set[bytes]] = {}
    for node in nodes.values():
        replayed.setdefault(node.ns, set()).update(node.replayed)
    walked: set[tuple[bytes, bytes]] = set()
    for start in kept:
        for channel in replayed[nodes[start].ns]:
            position = start
            while position in nodes and (position, channel) not in walked:
                walked.add((position, channel))
                if nodes[position].values.get(channel) in names:
                    break
                position = nodes[position].parent
    return kept | {position for position, _ in walked}


async def _needed_fields(thread: Thread, kept: list[_Node], names: set[bytes]) -> set[bytes]:
    """The values, parts of lists, transcripts and marks of runs that these checkpoints name."""
    needed = {field for node in kept for field in node.values.values()}
    if any(field.startswith(b"part:") for field in names):
        values = (await thread.get(needed, PREFIX)).values()
        needed.update(_parts(filter(None, values), thread.key))
    needed.update(fields.run_field(node.run) for node in kept if node.run)
    heads: dict[tuple[bytes, bytes], int] = {}
    for node in kept:
        for transcript, head in node.transcripts:
            heads[node.ns, transcript] = max(head, heads.get((node.ns, transcript), 0))
    for (ns, transcript), head in heads.items():
        for name, numbers in (await thread.ranges(ns, transcript, head))[0]:
            needed.add(b"transcript:%b:%b" % (ns, name))
            needed.update(fields.entry_field(number, ns, name) for number in numbers)
    return needed


def _parts(values: Iterable[bytes], key: bytes) -> Iterator[bytes]:
    """The parts and logs of some long lists. Their ranges overlap, and each part comes once."""
    ranges = {r for raw in values for r in SplitList.load(fields.unpack(raw, 2, key), key).ranges}
    done: dict[bytes, int] = {}
    for log, first, last in sorted(ranges):
        yield log_field(log)
        yield from SplitList(1, [(log, max(first, done.get(log, 0) + 1), last)]).parts()
        done[log] = max(last, done.get(log, 0))
