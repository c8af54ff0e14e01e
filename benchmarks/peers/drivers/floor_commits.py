"""The bare loop with Onceward's commits, each of a row or two in one table with no other index.

As in Onceward, a commit that is synced is made in another thread, so that the event loop goes on.
"""

import asyncio

from drivers.floor import Floor, run_tool


class WithCommits(Floor):
    def __init__(self, base_url, db):
        super().__init__(base_url, db)
        self.db.execute("CREATE TABLE marks (session TEXT PRIMARY KEY, mark TEXT)")

    async def commit(self, session, mark, messages=(), first=0, *, synced):
        def write():
            self.db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            self.db.execute("INSERT OR REPLACE INTO marks VALUES (?, ?)", (session, mark))
            self.store(session, messages, first)

        await asyncio.to_thread(write) if synced else write()

    async def lease(self, session):
        await self.commit(session, "leased", synced=False)
        return self.history(session)

    async def act(self, session, messages, stored, *, is_approved):
        await self.commit(session, "started", messages, stored, synced=True)
        stored = len(messages)
        messages += [await run_tool(call) for call in messages[-1]["tool_calls"]]
        await self.commit(session, "succeeded", synced=is_approved)
        await self.ask(messages)
        await self.commit(session, "released", messages, stored, synced=True)
        return messages[-1]["content"]

    async def turn(self, prompt, session):
        stored = len(messages := await self.lease(session))
        messages.append({"role": "user", "content": prompt})
        await self.ask(messages)
        return await self.act(session, messages, stored, is_approved=False)

    async def propose(self, prompt, session):
        stored = len(messages := await self.lease(session))
        messages.append({"role": "user", "content": prompt})
        await self.ask(messages)
        await self.commit(session, "proposed", messages, stored, synced=True)

    async def approve(self, question, session):
        messages = await self.lease(session)
        return await self.act(session, messages, len(messages), is_approved=True)


async def build(base_url, db, approvals=False):
    return WithCommits(base_url, db)
