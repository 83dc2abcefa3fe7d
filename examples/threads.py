"""Turns from many threads, and a plain handler: `python examples/threads.py [URL]`."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from redstore import Message, StateKey
from redstore.sync import Store, Turn

CHAT = StateKey(chat_id=42, user_id=7)


def handle(turn: Turn, item: str) -> str:
    """It may block: the lease is renewed meanwhile."""
    cart = turn.data.setdefault("cart", {})
    cart[item] = cart.get(item, 0) + 1
    turn.append(Message("user", item))
    return ", ".join(f"{amount} x {name}" for name, amount in cart.items())


def main(url: str = "memory://") -> None:
    with Store.from_url(url, namespace="threads-example") as store:

        def count(_: int) -> None:
            with store.turn(CHAT) as turn:
                turn.data["visits"] = turn.data.get("visits", 0) + 1

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(count, range(200)))
        print("8 threads counted to", store.slots.get_data(CHAT, "visits"))

        worker = store.worker(handle)
        threading.Thread(target=worker.run, daemon=True).start()
        for item in ("tea", "tea", "scone"):
            store.send(CHAT, item)
        print(store.ask(CHAT, "tea"))
        worker.stop()
        store.erase_user(7)


if __name__ == "__main__":
    main(*sys.argv[1:])
