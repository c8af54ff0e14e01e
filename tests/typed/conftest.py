from contextlib import AsyncExitStack

import pytest

from onceward import Agent, App


@pytest.fixture
async def talk():
    """Opens an app with these tools, and gives the session of the user u1."""
    async with AsyncExitStack() as stack:

        async def opened(*tools, app=None, user_id="u1", **options):
            app = App(name="Test", agents=[Agent(name="Agent", tools=tools)], **app or {})
            runtime = await stack.enter_async_context(app.open(database="sqlite://", **options))
            session = runtime.session("s1", user_id=user_id)
            session.runtime = runtime
            return session

        yield opened
