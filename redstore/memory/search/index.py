"""One memory's rows in this process, as arrays that take changes without being rebuilt."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from redstore.memory.entry import PROFILES, MemoryType
from redstore.memory.search.passages import Passages, cosines
from redstore.memory.search.postings import Postings
from redstore.memory.search.rows import HEADER, PASSAGES, Array, take_passages

TURN = PROFILES[MemoryType.CONVERSATION].code
# Up to this many entries, every row is scored in full.
SMALL = 3000
# A turn most often tells something at about this many distinct words.
TELLING_LENGTH, _MOST_EXCESS = 30, 4
_COLUMNS = {
    "arrival": np.uint64,
    "created": np.int64,
    "thread": np.uint64,
    "norm": np.float32,
    "length": np.float32,
    # For a longer turn, the logarithm of its length over TELLING_LENGTH, up to _MOST_EXCESS.
    "excess": np.float32,
    "importance": np.uint8,
    "type": np.uint8,
    "traits": np.uint8,
    "alive": np.bool_,
    # Row numbers: the turns before and after this one, and the first of its session.
    "before": np.intp,
    "after": np.intp,
    "opener": np.intp,
}
# What Python spends beside the arrays: on an index, on an id in a dict, and on a candidate row.
_INDEX_BYTES, _ID_BYTES, _CANDIDATE_BYTES = 8192, 150, 110


class Index:
    """Row 0 is always dead, and stands for "no row". A changed entry gets a new row."""

    def __init__(self, dimensions: int, capacity: int) -> None:
        self.dimensions = dimensions
        self.ids = [b""]
        self.row_of: dict[bytes, int] = {}
        self.total_length = 0.0
        self.columns: dict[str, Array] = {}
        # What ranking worked out about a small index, which holds until the next change.
        self.candidates: Any = None
        self._storage: dict[str, Array] = {
            name: np.zeros(capacity + 1, dtype) for name, dtype in _COLUMNS.items()
        }
        self._storage["vector"] = np.zeros((capacity + 1, dimensions), np.int8)
        self._storage["norm"][0] = 1
        self._id_bytes = 0
        self._postings = Postings()
        self._passages = Passages(dimensions)
        self._unlinked: list[Array] = []

    def __len__(self) -> int:
        return len(self.row_of)

    @property
    def has_dead_rows(self) -> bool:
        """Besides row 0."""
        return len(self.ids) > len(self.row_of) + 1

    @property
    def nbytes(self) -> int:
        arrays = self._postings.nbytes + self._passages.nbytes
        arrays += sum(array.nbytes for array in self._storage.values())
        python = _INDEX_BYTES + _ID_BYTES * len(self.ids) + self._id_bytes
        candidates = _CANDIDATE_BYTES * len(self.ids) if len(self) <= SMALL else 0
        return python + candidates + arrays

    def stage(self, changes: Mapping[bytes, bytes | None]) -> None:
        """Take new rows, and None for deleted ones. Call `settle` before the next search.

        Raises ValueError for a damaged row, and the index is then of no more use.
        """
        if self.row_of and (dead := [self.row_of.pop(id) for id in changes if id in self.row_of]):
            self._storage["alive"][dead] = False
            self._storage["opener"][dead] = 0
            self.total_length -= float(self._storage["length"][dead].sum(dtype=np.float64))
            self._unlinked.append(self._storage["thread"][dead])
        if ids := [id for id, row in changes.items() if row is not None]:
            self._append(ids, [row for row in changes.values() if row is not None])

    def _append(self, ids: list[bytes], rows: list[bytes]) -> None:
        fixed = HEADER.itemsize + self.dimensions
        layout = np.dtype([("header", HEADER), ("vector", np.int8, (self.dimensions,))])
        parsed = np.frombuffer(b"".join([row[:fixed] for row in rows]), layout)
        for position in (parsed["header"]["traits"] & PASSAGES).nonzero()[0].tolist():
            rows[position], vectors = take_passages(rows[position], self.dimensions)
            self._passages.add(vectors, len(self.ids) + position)
        counts, odd = np.divmod(np.fromiter(map(len, rows), np.intp, len(rows)) - fixed, 4)
        if odd.any() or counts.min() < 0:
            raise ValueError("a row has the wrong length")
        terms = np.frombuffer(b"".join([row[fixed:] for row in rows]), "<u4")

        start, end = len(self.ids), len(self.ids) + len(ids)
        if end > len(self._storage["alive"]):
            self._resize(slice(start), start, end + end // 8 + 8)
        header, storage = parsed["header"], self._storage
        for name in HEADER.names or ():
            storage[name][start:end] = header[name]
        storage["vector"][start:end] = parsed["vector"]
        storage["alive"][start:end] = True
        if (header["length"] > TELLING_LENGTH).any():
            size = np.log((header["length"] / TELLING_LENGTH).clip(1, _MOST_EXCESS))
            storage["excess"][start:end] = size * (header["type"] == TURN)
        storage["opener"][start:end] = numbers = np.arange(start, end, dtype=np.int64)
        self.ids += ids
        self.row_of.update(zip(ids, range(start, end), strict=True))
        self._id_bytes += sum(map(len, ids))
        self.total_length += int(header["length"].sum())
        self._postings.add(terms, numbers.repeat(counts))
        self._unlinked.append(storage["thread"][start:end].copy())

    def _resize(self, keep: slice | Array, kept: int, capacity: int) -> None:
        for name, old in self._storage.items():
            new = self._storage[name] = np.zeros((capacity, *old.shape[1:]), old.dtype)
            new[:kept] = old[keep]

    def settle(self) -> None:
        """Make the staged changes searchable."""
        self._postings.settle()
        if len(self.ids) > len(self) * 1.25 + 32:
            self._drop_dead_rows()
        self.candidates = None
        self.columns = {name: array[: len(self.ids)] for name, array in self._storage.items()}
        if self._unlinked:
            threads, self._unlinked = np.concatenate(self._unlinked), []
            if threads.any():
                self._link(threads[threads != 0])

    def _drop_dead_rows(self) -> None:
        alive = self._storage["alive"]
        keep = np.concatenate([[0], np.flatnonzero(alive)])
        renumbered = np.zeros(len(alive), np.int64)
        renumbered[keep] = np.arange(len(keep))
        self._postings.renumber(renumbered)
        self._passages.renumber(renumbered)
        self._resize(keep, len(keep), len(keep) + len(keep) // 8)
        for name in ("before", "after", "opener"):
            self._storage[name][:] = renumbered[self._storage[name]]
        self.ids = [self.ids[row] for row in keep.tolist()]
        self.row_of = {id: row for row, id in enumerate(self.ids) if row}
        self._id_bytes = sum(map(len, self.ids))

    def _link(self, threads: Array) -> None:
        """Chain the turns of these sessions in order of time."""
        column = self.columns
        thread = column["thread"]
        if len(threads) >= len(self) // 2:
            touched = thread != 0
        else:
            touched = np.isin(thread, np.unique(threads), kind="sort")
        rows = np.flatnonzero(touched & column["alive"])
        if not len(rows):
            return
        rows = rows[np.lexsort((column["arrival"][rows], column["created"][rows], thread[rows]))]
        follows = np.concatenate([[False], thread[rows[1:]] == thread[rows[:-1]]])
        column["before"][rows] = np.roll(rows, 1) * follows
        column["after"][rows] = np.roll(rows * follows, -1)
        column["opener"][rows] = rows[~follows][np.cumsum(~follows) - 1]

    def cosines(self, query: Array) -> Array:
        """Each row's cosine to a query, or that of its closest passage."""
        found = cosines(query, self.columns["vector"], self.columns["norm"])
        self._passages.raise_to_best(found, query)
        return found

    def rows_with(self, groups: Sequence[Sequence[int]]) -> dict[int, Array]:
        """By the position of each group that occurs, the live rows that have any of its terms."""
        found = self._postings.rows_with(groups)
        if not self.has_dead_rows:
            return found
        living = {position: rows[self.columns["alive"][rows]] for position, rows in found.items()}
        return {position: rows for position, rows in living.items() if len(rows)}
