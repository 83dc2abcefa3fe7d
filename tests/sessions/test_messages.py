from copy import copy, deepcopy
from dataclasses import asdict, dataclass, replace
from datetime import datetime

import pytest
from pydantic import TypeAdapter

from redstore import InvalidValueError, Message, Session

CALL = {"id": "c", "type": "function", "function": {"name": "track", "arguments": '{"n":1}'}}


async def test_an_integer_of_twenty_digits_comes_back(store, target, file):
    message = Message(
        "assistant", tool_calls=[{"id": "c", "args": [92001902649315000000, -(2**70)]}]
    )
    await store.conversation("s").add_messages([message])
    assert await store.sessions.load_messages("s") == [message]
    await store.admin.export_file(file)
    copy = target.open()
    await copy.admin.import_file(file)
    assert await copy.sessions.load_messages("s") == [message]


@pytest.mark.backends("memory")
@pytest.mark.parametrize(
    ("message", "said"),
    [
        (Message("tool", "cut \ud83d"), "half an emoji, at content. "),
        (Message("user", [{"text": "\ud83d"}]), "half an emoji, at content.0.text. "),
        (Message("user", metadata={"a": [{1}]}), "metadata holds set, at a.0. "),
        (Message("user", created_at=datetime.fromisoformat("2026-01-01")), "`created_at` must be"),
    ],
)
async def test_an_error_names_the_one_cause_and_its_place(store, message, said):
    with pytest.raises(InvalidValueError) as caught:
        await store.conversation("s").add_messages([message])
    assert said in str(caught.value)


@pytest.mark.backends("memory")
async def test_openai_messages_and_items_come_back_as_they_were(store):
    given = [
        {"role": "user", "content": [{"type": "text", "text": "hi"}], "name": "ada"},
        {"role": "assistant", "content": None, "tool_calls": [CALL], "refusal": None},
        {"role": "tool", "content": "found", "tool_call_id": "c"},
        {"type": "function_call", "call_id": "d", "name": "track", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "d", "output": "lost"},
    ]
    await store.conversation("s").add_messages(map(Message.from_openai, given))
    loaded = await store.sessions.load_messages("s")
    assert [message.to_openai() for message in loaded] == given
    assert [message.content for message in loaded if message.is_tool_result] == ["found", "lost"]
    with pytest.raises(InvalidValueError, match="role"):
        Message.from_openai({"content": "whose?"})


def test_the_clients_objects_and_other_libraries_calls_are_converted():
    chat = pytest.importorskip("openai.types.chat")
    reply = chat.ChatCompletionMessage(role="assistant", tool_calls=[CALL])
    ours = Message("assistant", None, tool_calls=[{"id": "c", "name": "track", "args": {"n": 1}}])
    expected = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    assert Message.from_openai(reply).to_openai() == ours.to_openai() == expected


@pytest.mark.backends("real")
async def test_a_history_that_is_read_again_shows_every_change(backend, store):
    other, expected = backend.open().sessions, []
    for count, size in (3, 1), (247, 1), (1, 1), (1, 20_000), (1, 1):
        added = [Message("user", "x" * size) for _ in range(count)]
        await other.append_messages("s", added, create_for="a")
        expected += added
        for last in None, None, 2, 250, 251:
            assert await store.sessions.load_messages("s", last=last) == expected[-(last or 0) :]
    await other.delete_session("s")
    assert await store.sessions.load_messages("s") == []


@pytest.mark.backends("real")
async def test_a_long_history_that_is_read_again_shares_nothing_with_earlier_reads(backend, store):
    other, sessions = backend.open().sessions, store.sessions
    session = Session(id="s", agent_id="a", messages=[Message("user", str(n)) for n in range(60)])
    for change in (
        lambda messages: None,
        lambda messages: messages.append(Message("assistant", "more")),
        lambda messages: setattr(messages[30], "content", "00"),
        lambda messages: messages.pop(0),
        lambda messages: messages.append(Message("user", ["a part"])),
        lambda messages: messages[-1].metadata.update(seen=True),
    ):
        change(session.messages)
        await other.save_session(session)
        for last in None, 40, 40, 50, 40:
            loaded = await sessions.load_messages("s", last=last)
            assert loaded == session.messages[-(last or 0) :]
            loaded[0].content = "changed"
            loaded[1].tool_calls.append(CALL)
            loaded[2].metadata["mine"] = True
            assert (loaded[1].tool_calls, loaded[2].metadata) == ([CALL], {"mine": True})


@pytest.mark.backends("memory")
async def test_a_loaded_message_is_an_ordinary_dataclass(store):
    message = Message("user", "hi")
    await store.sessions.append_messages("s", [message], create_for="a")
    for use in asdict, repr, copy, deepcopy, replace, TypeAdapter(Message).dump_json:
        (loaded,) = await store.sessions.load_messages("s")
        assert use(loaded) == use(message)
    assert TypeAdapter(Message).validate_python(asdict(message)) == message


async def test_a_subclass_may_give_the_metadata_a_default(store):
    @dataclass
    class Note(Message):
        metadata: dict | None = None

    note = Note("user", "hi", metadata={"a": 1})
    await store.sessions.append_messages("s", [note], create_for="a")
    assert (await store.sessions.load_messages("s"))[0].metadata == {"a": 1}
    assert note.to_openai() == {"role": "user", "content": "hi"}
