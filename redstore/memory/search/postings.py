"""Which rows of an index have which terms."""

from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple, Self

import numpy as np

from redstore.memory.search.rows import Array

_MOST_RECENT = 32_768


class _Pairs(NamedTuple):
    """Terms, each beside a row that has it."""

    terms: Array
    rows: Array

    @classmethod
    def merged(cls, parts: Sequence[Self], *, in_order: bool = False) -> Self:
        """Sorted by term, then by row. Parts that are `in_order` merge in linear time."""
        both = np.concatenate([part.terms for part in parts], dtype=np.uint64) << 32
        both |= np.concatenate([part.rows for part in parts]).view(np.uint64)
        both.sort(kind="stable" if in_order else None)
        return cls((both >> 32).astype(np.uint32), (both & 0xFFFFFFFF).view(np.int64))


_NONE = _Pairs(np.empty(0, np.uint32), np.empty(0, np.int64))


def _union(first: Array, second: Array) -> Array:
    if first[-1] < second[0]:
        return np.concatenate([first, second])
    either = np.zeros(max(first[-1], second[-1]) + 1, np.bool_)
    either[first] = either[second] = True
    return either.nonzero()[0]


class Postings:
    """Two sorted lists, so that a write sorts only the short one."""

    def __init__(self) -> None:
        self._older = self._recent = _NONE
        self._unsorted: list[_Pairs] = []

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self._older, *self._recent))

    def add(self, terms: Array, rows: Array) -> None:
        """Take terms, each with its row. They are found after `settle`."""
        self._unsorted.append(_Pairs(terms, rows))

    def settle(self) -> None:
        if not self._unsorted:
            return
        self._recent, self._unsorted = _Pairs.merged([self._recent, *self._unsorted]), []
        if not len(self._older.rows):
            self._older, self._recent = self._recent, _NONE
        elif len(self._recent.rows) > _MOST_RECENT:
            self._older = _Pairs.merged([self._older, self._recent], in_order=True)
            self._recent = _NONE

    def renumber(self, numbers: Array) -> None:
        """Give each row a new number, in the same order, or drop it if that is 0."""

        def renumbered(pairs: _Pairs) -> _Pairs:
            rows = numbers[pairs.rows]
            return _Pairs(pairs.terms[rows > 0], rows[rows > 0])

        self._older, self._recent = renumbered(self._older), renumbered(self._recent)

    def rows_with(self, groups: Sequence[Sequence[int]]) -> dict[int, Array]:
        """By the position of each group that occurs, the rows that have any of its terms."""
        wanted = np.array([*chain(*groups)], np.uint32)
        bounds = [*accumulate(map(len, groups))]
        found: dict[int, Array] = {}
        for terms, rows in (self._older, self._recent):
            if not len(terms):
                continue
            starts, ends = terms.searchsorted(wanted), terms.searchsorted(wanted, "right")
            for term in (ends - starts).nonzero()[0].tolist():
                position, new = bisect(bounds, term), rows[starts.item(term) : ends.item(term)]
                found[position] = _union(found[position], new) if position in found else new
        return found
