"""Attachments, fillers and the streaming switch."""

import asyncio
from pathlib import Path

import pytest

from agent_runtime import Attachment
from agenticai_core.designtime.models import (
    Agent,
    App,
    AppConfigurations,
    DynamicConfig,
    FillerMessageMode,
    FillerMessages,
    LlmModel,
    LlmModelConfig,
    StaticConfig,
    Tool,
)
from agenticai_core.testing import call
from tests.support import documents
from tests.support.apps import Hold, User, code, until
from tests.support.model_server import Raw, says
from tests.support.stores import query

NOTE = Attachment("note.txt", b"Buy milk.")


async def test_documents_become_text_and_images_stay_images(start, store, server):
    Path("bill.pdf").write_bytes(documents.pdf("Total: 42"))
    options = {"ai_model": LlmModel(provider="Open AI", model="m"), "model": None}
    options["env"] = {"OPENAI_BASE_URL": server.url}
    server.otherwise = says("Seen.")
    files = [Path("bill.pdf"), Attachment("photo.JPG", documents.PNG)]
    await User(await start(**options)).chat("Look", attachments=files)

    user = User(await start(**options))
    await user.chat("And again?")
    said, document, image = server.last.body["messages"][1]["content"]
    assert said["text"] == "Look"
    assert document["text"].endswith("[page 1]\nTotal: 42")
    assert image["image_url"]["url"].startswith("data:image/png;base64,iVBOR")
    first = (await user.runtime.history("s1"))[0]
    assert [each["name"] for each in first["attachments"]] == ["bill.pdf", "photo.JPG"]
    await user.runtime.clear_session("s1")
    assert query(store, "SELECT 1 FROM onceward_attachments") == []


@pytest.mark.parametrize(
    ("limits", "files", "words"),
    [
        ({"enabled": False}, [NOTE], "takes no attachments"),
        ({}, [NOTE] * 11, "maxFileCount is 10"),
        ({}, [Attachment("a.txt", bytes(25 * 2**20 + 1))], "maxFileSize, which is 25 MB"),
        ({"maxFileSize": 0.000001}, [NOTE], "note.txt is larger than maxFileSize"),
        ({"maxTokens": 3}, [NOTE, NOTE], "maxTokens is 3"),
        ({"supportedTypes": [".PDF", "image/png"]}, [NOTE], "supportedTypes: pdf, png."),
        ({}, [Attachment("a.exe", b"MZ")], "a.exe is not of one of the supportedTypes"),
        ({}, [Attachment("a.png", b"<svg>")], "a.png cannot be read: it is not an image"),
        ({}, [Attachment("a.docx", b"PK")], "a.docx cannot be read: it is damaged"),
        ({}, ["note.txt"], "no upload 'note.txt'"),
    ],
)
async def test_a_refusal_names_its_limit(start, limits, files, words):
    user = User(await start(app_configuration=AppConfigurations(attachments=limits)))
    result = await user.chat("Look", attachments=files)
    assert code(result) == "INPUT_INVALID"
    assert words in result.error.message
    assert await user.runtime.history("s1") == []


async def test_an_upload_is_for_its_own_session_and_user(start, store, model, clock):
    runtime = await start()
    kept, lapsing = await runtime.upload(session_id="s1", user_id="u1", attachments=[NOTE] * 2)
    for other in (User(runtime, "s1", "u2"), User(runtime, "s2", "u1")):
        assert code(await other.chat("Look", attachments=[kept["id"]])) == "INPUT_INVALID"
    model.add("Seen.")
    assert (await User(runtime).chat("Look", attachments=[kept["id"]])).message == "Seen."
    clock.advance(hours=2)
    assert code(await User(runtime).chat("Look", attachments=[lapsing["id"]])) == "INPUT_INVALID"
    await runtime.sweep()
    assert query(store, "SELECT id FROM onceward_attachments") == [(kept["id"],)]


async def test_a_worker_is_given_the_files_once(start, model):
    user = User(await start(App(name="T", agents=[Agent(name="A"), Agent(name="B")])))
    model.add(call("A", task="read"), "Read.", call("A", task="again"), "Again.", "Done.")
    await user.chat("Look", attachments=[NOTE])
    assert str(model.requests[3].messages).count("Buy milk.") == 1


@pytest.mark.parametrize(("streaming", "texts"), [(True, 2), (False, 0)])
async def test_the_streaming_switch(start, server, streaming, texts):
    server.reply(says("Good day"))
    runtime = await start(
        app_configuration=AppConfigurations(streaming=streaming),
        ai_model=LlmModel(provider="Open AI", model="m"),
        model=None,
        env={"OPENAI_BASE_URL": server.url},
    )
    *events, last = [event async for event in runtime.stream.chat(session_id="s", message="Hi")]
    assert (len(events), last.result.message) == (texts, "Good day")
    assert bool(server.last.body.get("stream")) is streaming


class Waiting:
    """A turn whose tool takes as long as the test likes."""

    async def begin(self, start, model, env=None, **rule):
        self.hold, self.events, self.times = Hold(), [], []

        @Tool.register(effect="read-only")
        async def slow():
            await self.hold()

        def note(event):
            self.events.append(event)
            self.times += [asyncio.get_running_loop().time()] * (event.type == "filler")

        fillers = FillerMessages(enabled=True, initial_delay=60, interval_duration=40, **rule)
        config = AppConfigurations(streaming=True, filler_messages=fillers)
        self.user = User(await start(slow, app_configuration=config, on_event=note, env=env))
        model.add(call("slow"), "Done.")
        self.began = asyncio.get_running_loop().time()
        self.turn = asyncio.create_task(self.user.chat("Take your time"))
        return self

    @property
    def fillers(self):
        return [event.text for event in self.events if event.type == "filler"]

    async def end(self):
        self.hold.released.set()
        await self.turn
        await asyncio.sleep(0.2)
        assert self.events[-1].type == "result"


STATIC = StaticConfig(messages=[{"type": "text", "value": text} for text in ("Hm.", "Soon.")])


async def test_static_fillers_keep_their_schedule_and_count(start, model):
    waiting = await Waiting().begin(
        start, model, mode=FillerMessageMode.STATIC, static_config=STATIC, max_message_count=3
    )
    await until(lambda: len(waiting.fillers) == 3)
    await asyncio.sleep(0.1)
    await waiting.end()
    assert waiting.fillers == ["Hm.", "Soon.", "Hm."]
    assert all(at - waiting.began >= 0.059 + 0.04 * n for n, at in enumerate(waiting.times))
    assert "Hm." not in str([model.requests, await waiting.user.runtime.history("s1")])


async def test_no_filler_follows_the_answer(start, model):
    waiting = await Waiting().begin(start, model, static_config=STATIC, max_message_count=10**6)
    await until(lambda: waiting.fillers)
    await waiting.end()


@pytest.mark.heavy
async def test_a_dynamic_filler_that_is_late_is_skipped(start, model, server):
    server.reply(Raw([3]), says("Nearly there."))
    config = LlmModelConfig(temperature=1.0, max_tokens=30)
    llm = LlmModel(provider="Open AI", model="m", connection_name="Quick", modelConfig=config)
    waiting = await Waiting().begin(
        start,
        model,
        {"CONNECTION_QUICK_BASE_URL": server.url},
        mode=FillerMessageMode.DYNAMIC,
        dynamic_config=DynamicConfig(llm_model=llm, llm_timeout="1s", context_window=50),
        max_message_count=2,
    )
    await until(lambda: waiting.fillers)
    await waiting.end()
    assert waiting.fillers == ["Nearly there."]
    assert server.last.body["messages"][1]["content"] == "user: Take your time"
