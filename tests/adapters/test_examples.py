import importlib

import pytest

for _extra in ("aiogram", "agents", "langgraph", "numpy"):
    pytest.importorskip(_extra)

OUTPUTS = {
    "aiogram_bot": [
        "bot: What is your name?",
        "bot: Which tea do you like?",
        "bot: One oolong for Ada.",
    ],
    "openai_agent": [
        "How much is oolong? -> Oolong is 4 euros.",
        "And two pots? -> Two pots are 8 euros.",
        "The last call to the model had 5 items.",
    ],
    "langgraph_graph": [
        "Paused: rare white needle is dear. Go on?",
        "Served: ['green sencha', 'black assam', 'rare white needle']",
        "Found: ['green sencha']",
    ],
}


@pytest.mark.parametrize("name", OUTPUTS)
async def test_the_example_runs(name, capsys):
    await importlib.import_module(f"examples.{name}").main()
    assert capsys.readouterr().out.splitlines() == OUTPUTS[name]
