import asyncio

import pytest

from agent_runtime import AgentRuntimeError
from agenticai_core.designtime.models import AppVariable, MemoryStore, Tool, ToolBuilder
from tests.support.apps import User, code, states
from tests.support.model_server import DROP, Raw, whole

JS, PY = "javascript", "python"


def inline(language, func, name="t", **fields):
    return Tool(name=name, type="inlineTool", code_type=language, func=func, **fields)


@pytest.mark.parametrize(
    ("language", "func"),
    [
        (
            JS,
            """
            console.warn("adding", {n: $n});
            await memory.set_content("notes", {total: $n + $step});
            const {data} = await memory.get_content("notes", {total: 1});
            return [data.total, $env.UNIT, env.UNIT, context.userId, $other ?? null];
            """,
        ),
        (
            PY,
            """
            print('adding {"n":%d}' % n)
            await memory.set_content("notes", {"total": n + step})
            found = await memory.get_content("notes", {"total": 1})
            return [found.data["total"], env.UNIT, env["UNIT"], context["userId"], other]
            """,
        ),
    ],
)
async def test_code_reaches_its_arguments_variables_memory_and_log(start, language, func):
    properties = [
        {"property": "n", "type": "integer", "required": True},
        {"property": "step", "type": "integer", "default": 10},
        {"property": "other", "type": "string"},
    ]
    notes = {"scope": "USER_SPECIFIC", "retention_policy": "DAY", "schema_definition": {}}
    events = []
    runtime = await start(
        inline(language, func, properties=properties, return_direct=False),
        app_variables=[AppVariable(name="UNIT", value="kg")],
        memory_stores=[MemoryStore(name="Notes", technical_name="notes", **notes)],
        on_event=events.append,
    )
    assert (await User(runtime).invoke("t", {"n": 2})).data == [12, "kg", "kg", "u1", None]
    assert [event.text for event in events if event.type == "log"] == ['adding {"n":2}']


async def test_a_built_tool_is_confirmed_and_its_arguments_stay_text(start):
    built = ToolBuilder().set_name("Echo").set_description("Echo").set_type("inlineTool")
    built = built.set_code_type("javascript").set_func("return await Promise.resolve($text);")
    built = built.set_property({"property": "text"}).set_effect("side-effect").build()
    text = '"); throw 1; //\n${1}\u2028\0😀'
    result = await User(await start(Tool(**built))).do("Echo", {"text": text})
    assert (result.data, states(result)) == (text, [("Echo", "succeeded")])


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("language", "func", "words"),
    [
        (JS, "while (true) {}", "over 1 s"),
        (JS, "while (true) await 1", "over 1 s"),
        (JS, "while (true) console.log('x')", "over 1 s"),
        (JS, "await new Promise(() => {})", "can never happen"),
        (JS, "const a = []; while (true) a.push(new Uint8Array(1e6))", "out of memory"),
        (JS, "const a = []; while (true) a.push('x'.repeat(1e6) + a.length)", "out of memory"),
        (JS, "const f = () => f() + 1; f()", "stack"),
        (JS, "return require('fs')", "require is not defined"),
        (JS, "return (await import('os')).getcwd()", "could not load module"),
        (JS, "return process.env", "process is not defined"),
        (PY, "while True: pass", "over 1 s"),
        (PY, "import asyncio\nwhile True: await asyncio.sleep(5)", "over 1 s"),
        (PY, "a = []\nwhile True: a.append('x' * 10**6)", "memory limit"),
        (PY, "def f(): return f()\nf()", "RecursionError"),
        (PY, "return open('state.db').read()", "PermissionError"),
        (PY, "import os\nreturn os.environ", "not supported"),
    ],
)
async def test_runaway_code_ends_in_an_error_while_others_go_on(start, language, func, words):
    seconds = 1 if words == "over 1 s" else 60
    runtime = await start(
        inline(language, func, timeout=seconds), inline(language, "return 7", "fine")
    )
    runaway = asyncio.create_task(User(runtime).invoke("t"))
    assert (await User(runtime, "s2", "u2").invoke("fine")).data == 7
    result = await runaway
    assert states(result) == [("t", "failed")]
    assert words in result.error.message
    assert (await User(runtime).invoke("fine")).data == 7


@pytest.mark.parametrize(
    ("language", "func"),
    [
        (JS, "const r = [globalThis.x, [].y, env.z]; x = Array.prototype.y = env.z = 1; return r"),
        (
            PY,
            "try: r = x\nexcept NameError: r = None\n"
            "r = [r, context.get('y'), getattr(memory, 'z', None)]\n"
            "x = context['y'] = memory.z = 1\nreturn r",
        ),
    ],
)
async def test_no_state_passes_between_calls(start, language, func):
    user = User(await start(inline(language, func)))
    assert [(await user.invoke("t")).data for _ in range(3)] == [[None] * 3] * 3


FETCHES = {
    JS: "const r = await fetch($url, {method: 'PUT', headers: {'X-A': 'b'}, body: '1'});"
    "return [r.status, r.ok && await r.json()]",
    PY: "r = await fetch(url, method='PUT', headers={'X-A': 'b'}, body='1')\n"
    "return [r.status, r.ok and r.json()]",
}


@pytest.mark.parametrize("language", FETCHES)
async def test_fetch_reaches_only_the_allowed_hosts(start, backend, server, language):
    allowed = [backend.url.removeprefix("http://")]
    fields = {"properties": [{"property": "url"}], "effect": "side-effect"}
    user = User(await start(inline(language, FETCHES[language], allowed_hosts=allowed, **fields)))
    backend.reply(whole({"a": 1}), Raw([], 302, headers={"location": server.url}), DROP)
    assert (await user.do("t", {"url": backend.url})).data == [200, {"a": 1}]
    assert (backend.last.method, backend.last.headers["x-a"], backend.last.raw) == (
        "PUT",
        "b",
        b"1",
    )
    assert (await user.do("t", {"url": backend.url})).data == [302, False]
    for url in (server.url, f"{backend.url}@{server.url[7:]}", "file:///state.db"):
        assert "allowed_hosts" in (await user.do("t", {"url": url})).error.message
    assert code(await user.do("t", {"url": backend.url})) == "TOOL_EXECUTION_UNCERTAIN"
    assert (len(backend.requests), server.requests) == (3, [])


@pytest.mark.parametrize(
    ("language", "func"),
    [(JS, "throw new ToolError('Sold out.')"), (PY, "raise ToolError('Sold out.')")],
)
async def test_a_tool_error_says_that_nothing_happened(start, language, func):
    result = await User(await start(inline(language, func, effect="side-effect"))).do("t")
    assert (result.error.message, states(result)) == ("Sold out.", [("t", "failed")])


async def test_code_that_cannot_run_is_refused_at_the_start(start):
    tools = inline(JS, "return (", "a"), inline(PY, "def", "b"), inline(PY, "fetch('x')", "c")
    with pytest.raises(AgentRuntimeError) as raised:
        await start(*tools, inline(JS, "1", "d", sources=["x"]))
    for words in ("a: SyntaxError", "b: SyntaxError", "must be awaited", "only for the type KNOW"):
        assert words in str(raised.value)


async def test_a_default_behind_a_reference_is_both_shown_and_given_to_the_code(start):
    schema = {"properties": {"n": {"$ref": "#/$defs/N"}}, "$defs": {"N": {"default": 5}}}
    user = User(await start(inline(JS, "return $n;", input_schema=schema, effect="side-effect")))
    assert (await user.invoke("t", {})).confirmation.arguments == {"n": 5}
    assert (await user.do("t", {})).data == 5
