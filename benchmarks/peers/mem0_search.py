"""Prints, as JSON, how fast mem0 adds and searches on its local Qdrant: FOLDER.

FOLDER has texts.json and vectors.npy, which stand in for the embedding model.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np


def main(folder):
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(folder))
    from mem0 import Memory

    entries, queries = json.loads((folder / "texts.json").read_text())
    table = dict(zip(entries + queries, np.load(folder / "vectors.npy").tolist(), strict=True))
    # Neither client is ever called: the embedder is replaced, and infer=False needs no model.
    unused = {"provider": "openai", "config": {"api_key": "unused"}}
    qdrant = {"path": str(folder / "qdrant"), "embedding_model_dims": 384}
    memory = Memory.from_config(
        {
            "embedder": unused,
            "llm": unused,
            "vector_store": {"provider": "qdrant", "config": qdrant},
            "history_db_path": str(folder / "history.db"),
        }
    )
    memory.embedding_model.embed = lambda text, *_: table[text]
    memory.embedding_model.embed_batch = lambda texts, *_: [table[text] for text in texts]

    started = time.perf_counter()
    memory.add([{"role": "user", "content": text} for text in entries], user_id="7", infer=False)
    adding = time.perf_counter() - started
    searches = []
    for query in queries[:100]:
        started = time.perf_counter()
        found = memory.search(query, filters={"user_id": "7"}, top_k=10)
        searches.append(time.perf_counter() - started)
        assert found["results"]
    memory.vector_store.client.close()
    print(json.dumps({"adds": len(entries) / adding, "searches": searches}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
