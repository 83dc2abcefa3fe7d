"""Measures how much of the evidence search finds, through the public API. See docs/retrieval.md.

FOLDER has locomo/*.json and madial/MADial-Bench-*.json, as their authors publish them.
"""

import argparse
import asyncio
import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean

from redstore import MemoryEntry, MemoryType, SentenceTransformerEmbedder, Store
from tests.memory.corrections import CORRECTIONS, LOOK_ALIKES
from tests.support import servers

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SEVERAL_TURNS = 1


def locomo_turns(conversation):
    for session, turns in conversation.items():
        if not isinstance(turns, list):
            continue
        written = conversation[f"{session}_date_time"]
        moment = datetime.strptime(written, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for turn in turns:
            image = f" [image: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            yield MemoryEntry(
                f"{turn['speaker']}: {turn['text']}{image}",
                MemoryType.CONVERSATION,
                id=turn["dia_id"],
                speaker=turn["speaker"],
                session_id=session,
                created_at=moment,
            )


def locomo(folder):
    """For each conversation, its entries and its questions: (text, evidence, category)."""
    for path in sorted((folder / "locomo").glob("*.json")):
        for sample in json.loads(path.read_bytes()):
            entries = list(locomo_turns(sample["conversation"]))
            ids = {entry.id for entry in entries}
            yield (
                entries,
                [
                    (each["question"], set(each["evidence"]), each["category"])
                    for each in sample["qa"]
                    if each["category"] <= 4
                    and each["evidence"]
                    and ids.issuperset(each["evidence"])
                ],
            )


def madial(folder, language):
    """The same for each user. Only the Chinese file says whose each event is."""

    def read(name):
        lines = (folder / "madial" / f"MADial-Bench-{name}.json").read_bytes().splitlines()
        return [json.loads(line) for line in lines if line.strip()]

    owner = {id: event["user-id"] for line in read("zh-memory") for id, event in line.items()}
    events = {
        id: event["event"] for line in read(f"{language}-memory") for id, event in line.items()
    }
    for user in sorted(set(owner.values())):
        yield (
            [MemoryEntry(text, id=id) for id, text in events.items() if owner[id] == user],
            [
                (
                    "".join(each["dialogue"][: each["test-turn"][0]]),
                    set(map(str, each["relevant-id"])),
                    0,
                )
                for each in read(f"{language}-dialogue")
                if each["user-id"] == user
            ],
        )


async def recall_at_10(store, name, data, call="search", upkeep=False, **options):
    results = []
    for entries, questions in data:
        memory = store.memory(scope="benchmark", **options)
        await memory.remember_many(entries)
        if upkeep:
            await memory.consolidate()
            await memory.harmonize()
        for question, evidence, category in questions:
            found = {entry.id for entry in await getattr(memory, call)(question)}
            results.append((100 * len(found & evidence) / len(evidence), category))
        await memory.clear()
    several = [share for share, category in results if category == SEVERAL_TURNS]
    detail = (
        f"; {mean(several):.1f} on the {len(several)} that need several turns" if several else ""
    )
    print(
        f"{name}: {mean(share for share, _ in results):.1f} on {len(results)} questions{detail}",
        flush=True,
    )


async def corrections(store):
    """Each pair is stored among the earlier statements of the other pairs of its set."""
    for name, pairs, right in (("corrections", CORRECTIONS, 1), ("look-alikes", LOOK_ALIKES, 0)):
        first = dict.fromkeys(("search", "recall", "recall after harmonize"), 0)
        hidden = 0
        for *pair, question in pairs:
            memory = store.memory(scope="benchmark")
            await memory.remember_many(map(MemoryEntry, [*(each[0] for each in pairs), pair[1]]))
            for call in first:
                if call.endswith("harmonize"):
                    await memory.harmonize()
                found = [
                    entry.content for entry in await getattr(memory, call.split()[0])(question)
                ]
                first[call] += found[0] == pair[right]
            hidden += pair[0] not in found
            await memory.clear()
        print(
            f"Of {len(pairs)} {name}, the right one is first: {first}; earlier one hidden: {hidden}"
        )


async def run(url, folder, only):
    turns, chinese = list(locomo(folder)), list(madial(folder, "zh"))
    runs = {
        "LoCoMo, search": (turns, {}),
        "LoCoMo, recall": (turns, {"call": "recall"}),
        "LoCoMo, keywords only": (turns, {"embedder": None}),
        "LoCoMo, search after upkeep": (turns, {"upkeep": True}),
        "LoCoMo, recall after upkeep": (turns, {"call": "recall", "upkeep": True}),
        "LoCoMo, reranked": (turns, {"call": "recall_with_rerank"}),
        "MADial, English": (list(madial(folder, "en")), {}),
        "MADial, Chinese": (chinese, {}),
        "MADial, Chinese, multilingual model": (
            chinese,
            {"embedder": SentenceTransformerEmbedder(MULTILINGUAL)},
        ),
    }
    async with Store.from_url(url) as store:
        for name, (data, options) in runs.items():
            if only in name.lower():
                await recall_at_10(store, name, data, **options)
        if only in "corrections":
            await corrections(store)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="run only the rows whose name has this text")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        servers.Server(servers.any_binary(), scratch) as server,
    ):
        asyncio.run(run(server.url, options.folder, options.only.lower()))
