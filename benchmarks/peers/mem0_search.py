"""Times mem0 on its local Qdrant: FOLDER.

FOLDER has texts.json and vectors.npy, which stand in for the embedding model. It prints the adds a
second, and then for each line of input the seconds of each of a round of searches, as JSON.
"""

import json
import os
import sys
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

ROUND = 30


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
    print(len(entries) / (time.perf_counter() - started), flush=True)

    def search(query):
        started = time.perf_counter()
        assert memory.search(query, filters={"user_id": "7"}, top_k=10)["results"]
        return time.perf_counter() - started

    unasked = cycle(queries)
    for _ in sys.stdin:
        print(json.dumps([search(query) for query in islice(unasked, ROUND)]), flush=True)
    memory.vector_store.client.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
