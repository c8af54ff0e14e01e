import copy
import dataclasses
import json
import pickle
from pathlib import Path

import pytest

from agent_core import ConfigError, Message, Session, SessionFormatError
from tests.support.wires import config, text_reply

STORED = Path(__file__).parents[1] / "stored"


def test_every_change_makes_a_new_session(core):
    empty = core.create_session("mine")
    one = core.add_message(empty, "user", "Hello", {"tags": ["a"]})
    edited = core.modify_message(one, -1, "Goodbye")
    assert empty == Session(session_id="mine", messages=[])
    assert one.messages == [Message("user", "Hello", {"tags": ["a"]})]
    assert edited.messages == [Message("user", "Goodbye", {"tags": ["a"]})]
    assert core.create_session().session_id != core.create_session().session_id


def test_sessions_and_messages_are_frozen_and_share_nothing_with_their_makers():
    metadata, messages = {"tags": ["a"]}, []
    messages.append(Message("user", "Hello", metadata))
    session = Session("s", messages)
    metadata["tags"].append("b")
    messages.clear()
    session.to_dict()["messages"][0]["metadata"].clear()
    assert session.messages[0].metadata == {"tags": ["a"]}
    with pytest.raises(dataclasses.FrozenInstanceError):
        session.messages[0].role = "assistant"
    with pytest.raises(TypeError, match="add_message"):
        session.messages.append(Message("user", "More"))
    assert pickle.loads(pickle.dumps(session)) == copy.deepcopy(session) == session


def test_editing_a_reply_drops_what_its_provider_attached(core):
    attached = {"provider_data": {"provider": "p", "data": [1]}, "reasoning": "Hm", "mine": 1}
    session = Session("s", [Message("assistant", "Old", attached)])
    assert core.modify_message(session, 0, "New").messages[0].metadata == {"mine": 1}
    with pytest.raises(IndexError, match="no message 3: the session has 1"):
        core.modify_message(session, 3, "New")


def test_a_config_given_with_a_message_is_checked(core):
    with pytest.raises(ConfigError, match="'model'"):
        core.add_message(core.create_session(), "user", "Hi", config={"provider": "gemini"})


@pytest.mark.parametrize(
    "saved",
    [
        str,
        str.encode,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda t: t.encode("utf-16"),
    ],
)
def test_an_export_imports_however_it_was_saved(core, saved):
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    session = Session("s", [Message("user", "Grüße 你好\n", {"n": 1}, [image])], {"topic": "x"})
    assert core.import_session(saved(core.export_session(session))) == session


def test_a_session_exported_in_format_1_still_continues(core, server):
    session = core.import_session((STORED / "session-v1.json").read_bytes())
    server.reply(text_reply("anthropic", "You're welcome."))
    _, reply = core.send_request(session, config(server, "anthropic"))
    assert reply["content"] == "You're welcome."
    blocks = [b["type"] for message in server.last.body["messages"] for b in message["content"]]
    assert blocks == ["text", "thinking", "tool_use", "tool_result", "text", "text"]


def exported(*messages, **fields):
    return json.dumps({"session_id": "s", "messages": messages, **fields})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("{", "not valid JSON"),
        ("[]", "a session must be"),
        ('{"messages": []}', "needs the key 'session_id'"),
        (exported({"role": "robot", "content": ""}), r"messages\[0\]: role must be .* 'robot'"),
        (exported({"role": "user", "content": 5}), r"messages\[0\]: content must be a str"),
        (exported({"role": "user"}), "needs the key 'content'"),
        (exported(format_version=2), "format_version is 2"),
        pytest.param("[" * 100_000, "nests too deeply", id="deep"),
    ],
)
def test_a_malformed_import_names_its_cause(core, data, cause):
    with pytest.raises(SessionFormatError, match=cause):
        core.import_session(data)


def test_only_json_is_a_format(core):
    with pytest.raises(SessionFormatError, match="Unknown session format 'xml'"):
        core.export_session(core.create_session(), format="xml")
