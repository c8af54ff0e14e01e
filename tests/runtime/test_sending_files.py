"""Multipart and raw bodies, fed from the conversation's attachments."""

import asyncio
from email import message_from_bytes, policy
from urllib.parse import parse_qsl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onceward import Attachment, HttpTool, OncewardError
from onceward.context import File
from onceward.testing import call
from onceward.tools.http.bodies import encoded
from tests.support import documents
from tests.support.apps import User, code, states
from tests.support.model_server import DROP
from tests.support.openapi import takes

BINARY = {"type": "string", "format": "binary"}
ZIP, PNG = b"PK\3\4\0\xff\r\n--x", b"\x89PNG\r\n\x1a\n-"


def parts(media_type, body):
    """Return each part's name, file name, media type and bytes, as another parser reads them."""
    head = f"content-type: {media_type}\r\n\r\n".encode()
    return [
        (
            each.get_param("name", header="content-disposition"),
            each.get_filename(),
            each.get_content_type(),
            each.get_payload(decode=True),
        )
        for each in message_from_bytes(head + body, policy=policy.HTTP).iter_parts()
    ]


def claim(url, **options):
    inputs = {"properties": {"file": {"type": "string"}}}
    options |= {"method": "PUT", "effect": "side-effect", "inputs": inputs}
    return HttpTool("claim", url=url, encoding="raw", body="file", files=["file"], **options)


async def test_a_model_sends_the_users_files_in_a_form(importing, backend, model, store):
    fields = {"receipt": BINARY, "photos": {"type": "array", "items": BINARY}}
    fields |= {"note": {"type": "string"}, "about": {"type": "object"}}
    paths = {"/claims": {"post": takes({"properties": fields}, "multipart/form-data")}}
    user, _ = await importing(paths)
    scan = documents.pdf(None)
    files = [Attachment("scan ø.pdf", scan), Attachment("a.png", PNG), Attachment("b.zip", ZIP)]
    arguments = {
        "receipt": "scan ø.pdf",
        "photos": ["a.png", "b.zip"],
        "note": "é",
        "about": {"a": 1},
    }
    model.add(call("post_claims", receipt="scan.pdf"), call("post_claims", **arguments))
    asked = await user.chat("Claim this", attachments=files)

    read = str(model.requests[0].messages[-1]["multipart_content"])
    assert all(words in read for words in ("'a.png'", "'b.zip'", "may be a scan"))
    assert "Did you mean 'scan ø.pdf'" in model.requests[1].messages[-1]["content"]
    assert (asked.confirmation.preview, backend.requests) == (arguments, [])
    await user.confirm(asked, presentation="raw")
    assert parts(backend.last.headers["content-type"], backend.last.raw) == [
        ("receipt", "scan ø.pdf", "application/pdf", scan),
        ("photos", "a.png", "image/png", PNG),
        ("photos", "b.zip", "application/zip", ZIP),
        ("note", None, "text/plain", "é".encode()),
        ("about", None, "application/json", b'{"a":1}'),
    ]


@pytest.mark.parametrize(
    ("media", "schema", "arguments", "expected"),
    [
        ("application/octet-stream", BINARY, {"file": "a.png"}, ("application/octet-stream", PNG)),
        ("image/*", {}, {"file": "a.png"}, ("image/png", PNG)),
        ("text/xml", {"type": "string"}, {"body": "<é/>"}, ("text/xml", "<é/>".encode())),
    ],
)
async def test_a_whole_body(importing, backend, model, media, schema, arguments, expected):
    user, _ = await importing({"/a": {"put": takes(schema, media)}})
    model.add("Nice.")
    await user.chat("Look", attachments=[Attachment("a.png", PNG)])
    await user.do("put_a", arguments)
    assert (backend.last.headers["content-type"], backend.last.raw) == expected


async def test_what_is_sent_is_the_file_that_was_approved(start, backend, model):
    user = User(await start(claim(backend.url)))
    model.add(call("claim", file="a.zip"), "Noted.", "Sent.")
    asked = await user.chat("Send it", attachments=[Attachment("a.zip", b"first")])
    await user.chat("And look at this", attachments=[Attachment("a.zip", b"second")])
    await user.confirm(asked)
    await user.do("claim", {"file": "a.zip"})
    assert [each.raw for each in backend.requests] == [b"first", b"second"]


async def test_an_unknown_outcome_blocks_the_same_file_when_it_is_attached_again(
    start, backend, model
):
    user = User(await start(claim(backend.url)))
    backend.reply(DROP)
    model.add("Noted.", "Noted.")
    await user.chat("Here", attachments=[Attachment("a.zip", ZIP)])
    assert states(await user.do("claim", {"file": "a.zip"})) == [("claim", "unknown")]
    await user.chat("Again", attachments=[Attachment("a.zip", ZIP)])
    assert code(await user.invoke("claim", {"file": "a.zip"})) == "TOOL_EXECUTION_UNCERTAIN"


async def test_a_file_is_its_sessions_own_and_goes_with_it(start, backend, model):
    runtime = await start(claim(backend.url, review=True))
    model.add("Noted.")
    await (user := User(runtime)).chat("Here", attachments=[Attachment("a.zip", ZIP)])
    assert code(await User(runtime, "s2").invoke("claim", {"file": "a.zip"})) == "INPUT_INVALID"
    [effect] = (await user.do("claim", {"file": "a.zip"})).effects
    await runtime.clear_session("s1", "u1")
    await runtime.review(effect.id, "staff", True)
    [record] = await runtime.effects()
    assert (record.state, "no longer stored" in record.error.message) == ("failed", True)
    assert backend.requests == []


async def test_a_file_cannot_go_into_json(start, backend):
    inputs = {"properties": {"file": {}}}
    with pytest.raises((ValueError, OncewardError), match="multipart or raw"):
        await start(HttpTool("a", url=backend.url, inputs=inputs, body=["file"], files=["file"]))


NAMES = st.text("ab[]_ é", min_size=1, max_size=4).filter(lambda name: name == name.strip())
TEXTS = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)


@pytest.mark.heavy
@given(st.dictionaries(NAMES, TEXTS | st.lists(TEXTS, max_size=2), min_size=1, max_size=3))
def test_any_text_is_read_back_from_both_kinds_of_form(fields):
    expected = [(k, text) for k, v in fields.items() for text in (v if type(v) is list else [v])]
    body, _ = asyncio.run(encoded(fields, "form", {}, set()))
    assert parse_qsl(body.decode(), keep_blank_values=True) == expected
    body, media_type = asyncio.run(encoded(fields, "multipart", {}, set()))
    assert [(name, data.decode()) for name, _, _, data in parts(media_type, body)] == expected


@given(st.text('a"\\\r\n; =', min_size=1, max_size=8), st.binary(max_size=20))
def test_no_file_name_or_content_adds_a_part(name, data):
    fields = {"file": File(name, "image/png", data)}
    body, media_type = asyncio.run(encoded(fields, "multipart", {}, set()))
    [(field, _, kind, read)] = parts(media_type, body)
    assert (field, kind, read) == ("file", "image/png", data)
