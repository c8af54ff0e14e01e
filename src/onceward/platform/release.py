"""One version with its variables, serving one environment in this process."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from onceward._base.lifespan import Lifespan
from onceward._base.redaction import redact
from onceward.app.app import App
from onceward.app.app_fields import CONFIG_FILE
from onceward.app.compile.program import Program
from onceward.config.document import Document
from onceward.config.loader import definition_of
from onceward.definition.specs import Definition
from onceward.errors import OncewardError, config_error
from onceward.mcp import calls
from onceward.mcp.agents import with_agents_as_tools
from onceward.platform import requirements
from onceward.platform.sandbox_keeper import Load, SandboxKeeper
from onceward.platform.sandboxed_app import SandboxedApp
from onceward.platform.sandboxes.base import Sandbox
from onceward.runtime.runtime import Runtime
from onceward.server.app import Service
from onceward.server.logs import Logs
from onceward.server.serve import TIME_TO_DRAIN
from onceward.store.database import Database
from onceward.workspace.archive import Archive


@dataclass(frozen=True)
class Site:
    """What all the releases of a platform share."""

    database: Database
    sandbox: Sandbox
    data: Path
    url: str
    secret: str = field(repr=False)
    libraries: Sequence[Path] = ()


class Release:
    _service: Service

    def __init__(self, site: Site, app: str, environment: str, logs: Logs) -> None:
        self.guest = SandboxKeeper(site.sandbox, self._note)
        self._site = site
        self._app, self._environment = app, environment
        self._logs = logs
        self._secrets: tuple[str, ...] = ()
        self._life = Lifespan()
        self._requests = 0

    async def start(
        self, archive: Archive, variables: Mapping[str, str], connections: dict[str, str]
    ) -> None:
        """Once this returns it is healthy. Otherwise an OncewardError says why it is not."""
        hosted = SandboxedApp(self.guest, archive.manifest, connections, self._site.libraries)
        definition = self._definition(archive, variables, hosted)
        self._secrets = definition.secrets
        opening = {
            "entry": archive.manifest.entry if archive.manifest.kind == "python" else None,
            "tools": hosted.tools,
            "variables": definition.variables.get("", {}),
        }
        try:
            site = await requirements.installed(archive, self._site.data / "requirements")
            await self._life.enter(self._living(definition, Load(archive, site, opening)))
        except OncewardError as error:
            raise config_error([redact(error.message, self._secrets)]) from None

    def take_traffic(self) -> None:
        self._service.take_runs()

    async def stop(self) -> None:
        """Running requests end first."""
        with suppress(TimeoutError):
            async with asyncio.timeout(TIME_TO_DRAIN):
                while self._requests:
                    await asyncio.sleep(0.02)
        await self._life.leave()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        counts = scope["method"] != "GET"  # those can be streams without end
        self._requests += counts
        try:
            await self._service.app(scope, receive, send)
        finally:
            self._requests -= counts

    def _definition(
        self, archive: Archive, variables: Mapping[str, str], hosted: SandboxedApp
    ) -> Definition:
        if archive.manifest.kind == "config":
            definition = definition_of(Document(CONFIG_FILE, archive.config), {"env": variables})
        else:
            try:
                app = App.from_dict(archive.config)
            except ValidationError as error:
                found = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:10])
                raise config_error([f"{CONFIG_FILE}: {each}" for each in found]) from None
            definition = Program(app, hosting=hosted).compiled({"env": variables})
        whose = replace(definition, app_id=self._app, environment=self._environment)
        return with_agents_as_tools(replace(whose, text_of=hosted.text_of))

    @asynccontextmanager
    async def _living(self, definition: Definition, load: Load) -> AsyncIterator[None]:
        site = self._site
        await self.guest.start(load)
        try:
            async with await Runtime.create(
                config=definition,
                session_store=site.database,
                authentication={"encryption_key": site.secret},
                env=os.environ,  # for tracing, whose destination is the operator's to choose
            ) as runtime:
                runtime.internal.set_url(site.url)
                self._service = Service(runtime, [calls.mount], self._logs)
                async with self._service.running():
                    yield
        finally:
            await self.guest.stop()

    def _note(self, logger: str, level: str, message: str) -> None:
        self._logs.note(logger, level, redact(message, self._secrets))
