"""The default embedder: the English model, or the multilingual one for a memory that needs it."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

from redstore.errors import ConfigurationError, RedstoreError
from redstore.keys import show
from redstore.memory.entry import MemoryEntry
from redstore.memory.models import (
    DEFAULT,
    MULTILINGUAL,
    Default,
    Embedder,
    Multilingual,
    OnnxEmbedder,
)
from redstore.memory.search.encoder import Encoder
from redstore.memory.search.engine import Engine
from redstore.memory.search.language import foreignness
from redstore.memory.storage.repository import Repository
from redstore.memory.upkeep.reindex import reindex
from redstore.telemetry import log
from redstore.transport import Script

_SAMPLE = Script("memory/sample")
_SAMPLED = 128
_CONTENT = re.compile(r'(?:[^"\\]|\\.)*')
# A write waits this long for the move that it set off, which then goes on in the background.
_WAIT_SECONDS = 30


class _Blank:
    """Writes to a multilingual memory without its model. Keywords find such entries."""

    name = MULTILINGUAL

    async def embed(self, texts: list[str], *, query: bool) -> list[list[int]]:
        return [[0] * 384] * len(texts)


_ENGLISH, _MULTILINGUAL = Encoder(OnnxEmbedder()), Encoder(OnnxEmbedder(MULTILINGUAL))
_BLANK, _KEYWORDS = Encoder(_Blank()), Encoder(None)


def _encoder_of(model: bytes | None) -> Encoder:
    return _MULTILINGUAL if model == _MULTILINGUAL.name else _ENGLISH


def _model_for(scores: Sequence[float], present: bytes | None) -> bytes:
    """Moving back takes two English entries for each other one, so that a mixed memory settles."""
    foreign = sum(score for score in scores if score > 0)
    english = foreign - sum(scores)
    needed = english / 2 if present == _MULTILINGUAL.name else english
    return _MULTILINGUAL.name if foreign > needed else _ENGLISH.name


class LanguageEngine(Engine):
    """Follows the model that the memory has, and changes it when the memory's language does."""

    def _with(self, encoder: Encoder) -> Engine:
        return Engine(self.repository, encoder, self.cache_bytes)

    async def encoder_for(self, model: bytes | None, otherwise: Encoder = _KEYWORDS) -> Encoder:
        """`otherwise` stands in for the multilingual model if that does not load."""
        if model != _MULTILINGUAL.name:
            return _ENGLISH
        loads = await self.repository.transport.local(Multilingual).loads()
        return _MULTILINGUAL if loads else otherwise

    def _state(self) -> asyncio.Future[list[bytes | None]]:
        """The memory's model, and whether a writer has lacked the multilingual one."""
        return self.repository.read("HMGET", b"memory", "embedder", "fallback")

    async def _wanted_model(self, present: bytes | None) -> bytes:
        starts = (
            raw.decode(errors="ignore") for raw in await self.repository.run(_SAMPLE, _SAMPLED)
        )
        texts = (_CONTENT.findall(start)[0].replace("\\n", " ") for start in starts)
        return _model_for([*map(foreignness, texts)], present)

    async def for_upkeep(self) -> Engine:
        # Upkeep only finishes a move: the memory's writers may have pinned its model.
        if any(await self.repository.read("HMGET", b"memory", "reindexing", "fallback")):
            await self._move_if_needed(blank=False)
        model, _ = await self._state()
        return self._with(_encoder_of(model))

    async def for_reindex(self) -> Engine:
        model, _ = await self._state()
        # Without the multilingual model, a memory that has it raises rather than lose it.
        return self._with(
            await self.encoder_for(await self._wanted_model(model), _encoder_of(model))
        )

    async def remember(self, entries: Sequence[MemoryEntry], **options: Any) -> list[bytes]:
        texts = (getattr(each, "content", None) for each in entries[:: len(entries) // 999 + 1])
        scores = [foreignness(text) for text in texts if isinstance(text, str)]
        model, fallback = await self._state()
        while True:
            otherwise = _ENGLISH if model is None else _BLANK
            encoder = await self.encoder_for(model or _model_for(scores, None), otherwise)
            try:
                ids = await self._with(encoder).remember(entries, **options)
                break
            except ConfigurationError:
                tried, (model, fallback) = model, await self._state()
                if model == tried:  # So it was not that another worker moved the memory.
                    raise
        multilingual, blank = encoder is not _ENGLISH, encoder is _BLANK
        if ids and (fallback or blank or any((score > 0) != multilingual for score in scores)):
            move = self.repository.transport.spawn(self._move_if_needed(blank))
            await asyncio.wait([move], timeout=_WAIT_SECONDS)
        return ids

    async def _move_if_needed(self, blank: bool) -> None:
        """A failure must not fail the call that asked, so it is left for the next one."""
        try:
            if blank:
                await self.repository.note_time("fallback")
            model, fallback = await self._state()
            wanted = await self._wanted_model(model)
            if model != _encoder_of(model).name or (wanted == model and not fallback):
                return
            if (encoder := await self.encoder_for(wanted)).embedder:
                await reindex(self._with(encoder), only_from=model)
            elif not fallback:
                await self.repository.note_time("fallback")
        except RedstoreError as error:
            log.warning("Memory %s keeps its model for now: %s", show(self.repository.id), error)


def open_engine(
    repository: Repository, embedder: Embedder | Default | None, cache_bytes: int
) -> Engine:
    """The engine for an `embedder=` argument."""
    if embedder is DEFAULT:
        return LanguageEngine(repository, _ENGLISH, cache_bytes)
    return Engine(repository, Encoder(embedder), cache_bytes)
