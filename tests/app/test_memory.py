import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agenticai_core.designtime.models import (
    Agent,
    App,
    MemoryStore,
    Namespace,
    Prompt,
    RetentionPolicy,
    Scope,
    Tool,
)
from agenticai_core.runtime.sessions.request_context import RequestContext
from agenticai_core.testing import request
from onceward.definition.memory_store import NamespaceSpec, StoreSpec
from tests.support.apps import User
from tests.support.stores import query

AWKWARD_IDS = ["a", "A", "a ", "a:b", "a/b", "a%", "_", "a' OR '1'='1", "{user_id}", "é", "e\u0301"]


def remembering(name="Test", prompt=None, session=None, **fields):
    @Tool.register(effect="read-only")
    async def get(projections: dict | None = None, store: str = "notes"):
        return vars(await RequestContext().get_memory().get_content(store, projections))

    @Tool.register
    async def put(content: dict, store: str = "notes"):
        return vars(await RequestContext().get_memory().set_content(store, content))

    @Tool.register
    async def fill(characters: int):
        result = await RequestContext().get_memory().set_content("notes", {"x": "x" * characters})
        return result.error

    @Tool.register
    async def drop():
        return (await RequestContext().get_memory().delete_content("notes")).success

    notes = {
        "name": "Notes",
        "technical_name": "notes",
        "schema_definition": {"properties": {"age": {"type": "integer"}}, "required": ["name"]},
        "scope": Scope.USER_SPECIFIC,
        "retention_policy": RetentionPolicy.DAY,
    }
    agent = Agent(name="Keeper", prompt=prompt, tools=[get, put, fill, drop])
    stores = [MemoryStore(**notes | fields)]
    return App(name=name, agents=[agent], memory_stores=stores, session=session or {})


async def write(user, **content):
    return (await user.invoke("put", {"content": content})).data


async def read(user, **projections):
    return (await user.invoke("get", {"projections": projections})).data["data"]


async def test_writes_merge_and_a_record_can_be_deleted(start, store):
    user = User(await start(remembering()))
    assert await read(user) is None
    await write(user, name="Ada", home={"city": "Bath", "street": "Mill Lane"})
    await write(user, home={"city": "York"}, nul="a\0b")
    assert await read(user) == {"name": "Ada", "home": {"city": "York"}, "nul": "a\0b"}
    assert (await user.invoke("drop")).data is True
    assert await read(user) is None


async def test_projections_reach_into_objects_and_lists(start):
    user = User(await start(remembering()))
    await write(user, name="Ada", pin=1, cards=[{"last": 42, "cvv": 7}], home={"a": 1, "b": 2})
    assert await read(user, name=1, absent=1) == {"name": "Ada"}
    assert await read(user, **{"cards.last": 1, "home.b": 1}) == {
        "cards": [{"last": 42}],
        "home": {"b": 2},
    }
    assert await read(user, pin=0, home=0, **{"cards.cvv": 0}) == {
        "name": "Ada",
        "cards": [{"last": 42}],
    }


@pytest.mark.heavy
async def test_no_record_crosses_users_apps_or_environments(start, store):
    places = [("a", "b:c"), ("a:b", "c"), ("a", "b"), ("A", "b")]
    runtimes = [await start(remembering(app), environment=where) for app, where in places]
    users = [User(each, f"s{n}", who) for each in runtimes for n, who in enumerate(AWKWARD_IDS)]
    for number, user in enumerate(users):
        assert await read(user) is None
        await write(user, mine=number)
    assert [await read(user) for user in users] == [{"mine": n} for n in range(len(users))]
    assert await read(User(runtimes[0], "another", AWKWARD_IDS[0])) == {"mine": 0}


@given(*[st.tuples(*[st.text(":/|\"',ab{}", min_size=1, max_size=4)] * 3)] * 2)
def test_different_ids_never_share_an_address(one, other):
    spec = StoreSpec(name="s", scope="user", namespaces=(NamespaceSpec("n", "{x}{y}", True),))

    def address(user, x, y):
        return spec.address(user, "", {"x": x, "y": y}).record

    assert (address(*one) == address(*other)) == (one == other)


async def test_a_sessions_record_goes_with_it(start, store, clock):
    app = remembering(scope=Scope.SESSION_LEVEL, session={"ttl_ms": 60_000})
    runtime = await start(app)
    user = User(runtime)
    await write(user, a=1)
    assert await read(User(runtime, "s2")) is None
    await runtime.clear_session("s1")
    assert await read(user) is None
    await write(user, a=2)
    clock.advance(minutes=2)
    assert await read(user) is None
    assert query(store, "SELECT data FROM onceward_memory") == []


async def test_an_apps_record_is_shared_within_its_namespaces(start):
    by_tenant = [Namespace(name="tenant", value="{tenant}")]
    runtime = await start(remembering(scope=Scope.APPLICATION_WIDE, namespaces=by_tenant))
    await write(User(runtime, "s1", "u1", context={"tenant": "north"}), a=1)
    assert await read(User(runtime, "s2", "u2", context={"tenant": "north"})) == {"a": 1}
    assert await read(User(runtime, "s3", "u1", context={"tenant": "south"})) is None
    assert "needs tenant in the context" in (await write(User(runtime, "s4"), a=2))["error"]


async def test_a_users_store_fails_without_a_user(start):
    assert (
        "needs a user_id" in (await write(User(await start(remembering()), user_id=None)))["error"]
    )


async def test_a_hundred_writes_at_once_lose_none(start, store):
    runtimes = [await start(remembering()) for _ in range(2)]
    users = [User(runtimes[n % 2], f"s{n}") for n in range(100)]
    await asyncio.gather(*(write(user, **{f"f{n}": n}) for n, user in enumerate(users)))
    assert await read(users[0]) == {f"f{n}": n for n in range(100)}


async def test_expired_data_is_unreadable_and_then_removed(start, store, clock):
    user = User(await start(remembering()))
    await write(user, a=1)
    clock.advance(hours=23)
    await write(user, b=2)
    clock.advance(hours=23, minutes=59, seconds=30)
    await user.runtime.sweep()
    assert await read(user) == {"a": 1, "b": 2}
    clock.advance(seconds=31)  # too soon for the runtime to sweep by itself
    assert await read(user) is None
    assert len(query(store, "SELECT 1 FROM onceward_memory")) == 1
    await user.runtime.sweep()
    assert query(store, "SELECT 1 FROM onceward_memory") == []


async def test_a_write_does_not_revive_expired_fields(start, store, clock):
    user = User(await start(remembering()))
    await write(user, a=1)
    clock.advance(days=2)
    assert (await write(user, b=2))["data"] == {"b": 2}


async def test_a_refused_write_changes_nothing(start, store):
    user = User(await start(remembering(strict_schema=True)))
    assert "/name: is required" in (await write(user, age=3))["error"]
    await write(user, name="Ada")
    assert "/age" in (await write(user, name="Bo", age="old"))["error"]
    assert "1 MB at most" in (await user.invoke("fill", {"characters": 2**20})).data
    assert await read(user) == {"name": "Ada"}


async def test_erasing_a_user_takes_their_records(start, store):
    runtime = await start(remembering())
    await write(User(runtime), a=1)
    await write(User(runtime, "s2", "u2"), a=2)
    await runtime.erase_user("u1")
    assert query(store, "SELECT data FROM onceward_memory") == [('{"a":2}',)]


async def test_session_meta_is_the_requests_and_read_only(start):
    user = User(await start(remembering()), metadata={"channel": "web"})
    assert (await user.invoke("get", {"store": "sessionMeta"})).data["data"] == {"channel": "web"}
    refused = await user.invoke("put", {"store": "sessionMeta", "content": {}})
    assert "read-only" in refused.data["error"]
    assert "Did you mean 'notes'" in (await user.invoke("get", {"store": "note"})).data["error"]


async def test_templates_are_filled_once(start, model):
    prompt = Prompt(
        system="{{app_name}}/{{agent_name}}/{{session_id}}",
        custom="<{{memory.notes.name}}> <{{ memory.notes.pets.0.kind }}> <{{memory.notes.no.x}}>",
        instructions=["{{memory.notes.pets}} {{unknown}}"],
    )
    user = User(await start(remembering(prompt=prompt)))
    await write(user, name="{{app_name}} {{memory.notes.pets}}", pets=[{"kind": "cat"}])
    model.add("Hello.")
    await user.chat(said := "{{memory.notes.name}} {{session_id}} {0} %s")
    system, *_, last = model.requests[0].messages
    assert system["content"].startswith(
        "Test/Keeper/s1\n\n<{{app_name}} {{memory.notes.pets}}> <cat> <>\n\n"
        '[{"kind":"cat"}] {{unknown}}'
    )
    assert last["content"] == said


async def test_store_managers_side_by_side():
    memory = {"prefs": {"unit": "km", "theme": "dark"}}
    with request(memory=memory):
        ctx = RequestContext()
        async with (
            ctx.get_memory_store_manager("prefs") as prefs,
            ctx.get_memory_store_manager("trip") as trip,
        ):
            assert await trip.get({"unit": 1}) is None
            assert (await trip.set(await prefs.get({"unit": 1}))).success
            await prefs.delete()
    assert memory == {"trip": {"unit": "km"}}


@pytest.mark.parametrize("content", [None, [1], {"x": object()}])
async def test_what_is_no_record_is_refused(content):
    with request() as events:
        result = await RequestContext().get_memory().set_content("notes", content)
    assert not result.success
    assert [event.text for event in events] == [result.error]
