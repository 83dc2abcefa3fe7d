"""Quick stand-ins for models."""

from datetime import UTC, datetime, timedelta
from zlib import crc32

from redstore import MemoryEntry, MemoryType

SYNONYMS = {"automobile": "car", "physician": "doctor"}


class WordEmbedder:
    """Texts that share words, or the synonyms above, get close vectors."""

    def __init__(self, name="words", width=96):
        self.name, self.width = name, width
        self.before = None  # An async function that is called before each batch.

    async def embed(self, texts, *, query):
        if self.before:
            await self.before(texts)
        vectors = [[0.0] * self.width for _ in texts]
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.lower().split():
                word = word.strip(".,?!")
                vector[crc32(SYNONYMS.get(word, word).encode()) % self.width] += 1
        return vectors


def open_memory(store, user_id=7, **options):
    return store.memory(user_id=user_id, **{"embedder": WordEmbedder(), **options})


def ago(**period):
    return datetime.now(UTC) - timedelta(**period)


def old(content, memory_type=MemoryType.FACT, **fields):
    """An entry that is due for consolidation."""
    return MemoryEntry(content, memory_type, created_at=ago(days=1), **fields)


def contents(entries):
    return [entry.content for entry in entries]


def replying(reply):
    async def llm(prompt):
        return reply(prompt) if callable(reply) else reply

    return llm
