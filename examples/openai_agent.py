"""An agent whose history is in redstore: `python examples/openai_agent.py [URL]`.

It needs no key or network, since the model follows a script.
"""

import asyncio
import sys

from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from redstore import StateKey, Store
from redstore.adapters.openai_agents import RedstoreSession

CHAT = StateKey(chat_id=42, user_id=7)


@function_tool
def price(tea: str) -> str:
    """The price of a pot of tea."""
    return f"A pot of {tea} is 4 euros."


async def main(url: str = "memory://") -> None:
    model = ScriptedModel(
        [
            [function_call("price", {"tea": "oolong"}, call_id="call-1")],
            [assistant_message("Oolong is 4 euros.")],
            [assistant_message("Two pots are 8 euros.")],
        ]
    )
    agent = Agent(name="waiter", model=model, tools=[price])
    offline = RunConfig(tracing_disabled=True)

    async with Store.from_url(url, namespace="agents-example") as store:
        for question in ("How much is oolong?", "And two pots?"):
            # The turn keeps two workers from answering one chat at once.
            async with store.turn(CHAT):
                session = RedstoreSession(CHAT, store)
                result = await Runner.run(agent, question, session=session, run_config=offline)
            print(question, "->", result.final_output)
        print("The last call to the model had", len(model.calls[-1].input), "items.")
        await store.erase_user(7)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
