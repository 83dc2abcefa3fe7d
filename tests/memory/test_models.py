"""With the real models, which are downloaded on first use."""

import subprocess
import sys

import pytest

from redstore import ConfigurationError, MemoryEntry, OnnxEmbedder, SentenceTransformerEmbedder
from tests.memory.corrections import CORRECTIONS, LOOK_ALIKES
from tests.memory.doubles import contents

pytestmark = pytest.mark.backends("memory")

FACTS = ["I have a golden retriever", "I work night shifts as a nurse", "我对花生过敏"]

WITHOUT_EXTRAS = """
import asyncio, sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
from redstore import ConfigurationError, MemoryEntry, Store

async def main():
    async with Store.from_url("memory://") as store:
        assert await store.memory(user_id=7).list() == []
        memory = store.memory(user_id=7, **eval(sys.argv[2]))
        try:
            await memory.remember(MemoryEntry("note"))
            await memory.recall_with_rerank("note")
        except ConfigurationError as error:
            print(error)

asyncio.run(main())
"""


async def test_the_default_model_finds_by_meaning(store):
    memory = store.memory(user_id=7)
    await memory.remember_many(map(MemoryEntry, FACTS))
    for query, fact in zip(["any pets?", "what is my job?", "花生"], FACTS, strict=True):
        assert contents(await memory.search(query, limit=1)) == [fact]


async def test_most_corrections_come_first_and_no_true_fact_is_hidden(store):
    later_first = []
    for n, (earlier, later, question) in enumerate(CORRECTIONS + LOOK_ALIKES):
        memory = store.memory(user_id=n)
        await memory.remember_many(map(MemoryEntry, [earlier, later]))
        await memory.harmonize()
        found = [entry.content for entry in await memory.recall(question) if not entry.derived_from]
        assert sorted(found) == sorted([earlier, later])
        later_first.append(found[0] == later)
    assert sum(later_first[: len(CORRECTIONS)]) >= 14
    assert not any(later_first[len(CORRECTIONS) :])


async def test_a_model_that_does_not_load_is_an_error(store):
    with pytest.raises(ConfigurationError, match="did not load"):
        await store.memory(user_id=7, embedder=OnnxEmbedder("no such model")).search("tea")


@pytest.mark.parametrize(
    ("missing", "options", "extra"),
    [
        ("numpy regex Stemmer", "{'embedder': None}", "memory"),
        ("fastembed", "{}", "memory"),
        ("sentence_transformers", "{'embedder': None}", "transformers"),
    ],
)
def test_a_missing_extra_is_named(missing, options, extra):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, missing, options]
    assert f'pip install ".[{extra}]"' in subprocess.check_output(command, text=True)


@pytest.mark.transformers
async def test_sentence_transformers_embed_and_rerank(store):
    pytest.importorskip("sentence_transformers")
    embedder = SentenceTransformerEmbedder("sentence-transformers/all-MiniLM-L6-v2")
    memory = store.memory(user_id=7, embedder=embedder)
    await memory.remember_many(map(MemoryEntry, FACTS))
    assert contents(await memory.search("any pets?", limit=1)) == FACTS[:1]
    assert contents(await memory.recall_with_rerank("what is my job?", 1)) == FACTS[1:2]
