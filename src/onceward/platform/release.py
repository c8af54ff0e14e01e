"""Runs one version of an app, with its variables, for one environment in this process."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from onceward._base.lifespan import Lifespan
from onceward._base.redaction import redact
from onceward._base.strict_model import problems_in
from onceward.app.app import App
from onceward.app.app_fields import CONFIG_FILE
from onceward.app.compile.program import Program
from onceward.app.variable import FROM_ENVIRONMENT, AppVariable, reference_in
from onceward.config.document import Document
from onceward.config.loader import definition_of
from onceward.definition.specs import Definition
from onceward.errors import OncewardError, config_error
from onceward.ledger import webhook
from onceward.mcp import calls
from onceward.mcp.agents import with_agents_as_tools
from onceward.platform import requirements
from onceward.platform.sandbox_keeper import SandboxContents, SandboxKeeper
from onceward.platform.sandboxed_app import SandboxedApp
from onceward.platform.sandboxes.base import Sandbox
from onceward.runtime.runtime import Runtime
from onceward.server.access.people import People
from onceward.server.app import Service
from onceward.server.listening import TIME_TO_DRAIN
from onceward.server.logs import Logs
from onceward.store.database import Database
from onceward.workspace.archive import Archive


@dataclass(frozen=True)
class PlatformResources:
    """The database, sandbox provider and settings that all of a platform's releases share."""

    database: Database
    sandbox: Sandbox
    data: Path
    url: str
    secret: str = field(repr=False)
    libraries: Sequence[Path] = ()


class Release:
    """One version of an app, as an ASGI application.

    The runtime and the HTTP service run in this process. The app's own code runs in a sandbox.
    """

    _service: Service

    def __init__(
        self, resources: PlatformResources, app: str, environment: str, logs: Logs
    ) -> None:
        self.keeper = SandboxKeeper(resources.sandbox, self._log)
        self._resources = resources
        self._app, self._environment = app, environment
        self._logs = logs
        self._secrets: tuple[str, ...] = ()
        self._lifespan = Lifespan()
        self._requests = 0
        self.warnings: list[str] = []
        """What the app's developer should know about this release, though it runs."""

    async def start(
        self, archive: Archive, variables: Mapping[str, str], connections: dict[str, str]
    ) -> None:
        """Start the sandbox and the runtime, or raise an OncewardError that says what failed."""
        sandboxed = SandboxedApp(
            self.keeper, archive.manifest, connections, self._resources.libraries
        )
        definition = self._definition(archive, variables, sandboxed)
        self._secrets = definition.secrets
        self.warnings = list(definition.ignored_options)
        definition = replace(definition, ignored_options=())
        open_arguments = {
            "entry": archive.manifest.entry if archive.manifest.kind == "python" else None,
            "tools": sandboxed.tools,
            "variables": definition.variables.get("", {}),
        }
        try:
            packages = await requirements.installed(archive, self._resources.data / "requirements")
            contents = SandboxContents(archive, packages, open_arguments)
            await self._lifespan.enter(self._running(definition, contents, variables))
        except OncewardError as error:
            raise config_error([redact(error.message, self._secrets)]) from None

    @property
    def people(self) -> People:
        return self._service.people

    def end_streams(self) -> None:
        self._service.end_streams()

    def set_version(self, number: int) -> None:
        """Give the audit trail and the log this release's version, once it is healthy."""
        self._service.runtime.internal.set_release(str(number))
        self._log("platform", "INFO", f"A release has started, with version {number}.")

    def take_traffic(self) -> None:
        """Start the worker. Call this once requests go to this release."""
        self._service.runtime.internal.worker.start()

    async def stop(self) -> None:
        """Wait up to `TIME_TO_DRAIN` seconds for running requests, and then shut down."""
        self._service.runtime.internal.worker.stop_taking()  # That work is for the next release.
        self.end_streams()
        with suppress(TimeoutError):
            async with asyncio.timeout(TIME_TO_DRAIN):
                while self._requests:
                    await asyncio.sleep(0.02)
        await self._lifespan.leave()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # `stop` does not wait for GET requests, because they can be streams that never end.
        counts = scope["method"] != "GET"
        self._requests += counts
        try:
            await self._service.app(scope, receive, send)
        finally:
            self._requests -= counts

    def _definition(
        self, archive: Archive, variables: Mapping[str, str], sandboxed: SandboxedApp
    ) -> Definition:
        """Compile the archive's config, without importing any of the app's code."""
        if archive.manifest.kind == "config":
            definition = definition_of(Document(CONFIG_FILE, archive.config), {"env": variables})
        else:
            try:
                app = App.from_dict(archive.config)
            except ValidationError as error:
                found = problems_in(error)[:10]
                raise config_error([f"{CONFIG_FILE}: {each}" for each in found]) from None
            app.app_variables = [_overridden(each, variables) for each in app.app_variables]
            definition = Program(app, hosting=sandboxed).compiled({"env": variables})
        deployed = replace(definition, app_id=self._app, environment=self._environment)
        return with_agents_as_tools(replace(deployed, text_of=sandboxed.text_of))

    @asynccontextmanager
    async def _running(
        self, definition: Definition, contents: SandboxContents, variables: Mapping[str, str]
    ) -> AsyncIterator[None]:
        """Keep the sandbox, the runtime and the HTTP service running while the context is open."""
        # Only the deployment says where changes go. Traces go where the operator says, too.
        env = {
            **os.environ,
            **{name: variables.get(name, "") for name in (webhook.URL, webhook.SECRET)},
        }
        await self.keeper.start(contents)
        try:
            async with await Runtime.create(
                config=definition,
                session_store=self._resources.database,
                authentication={"encryption_key": self._resources.secret},
                worker=False,  # It starts once this release takes traffic.
                env=env,
            ) as runtime:
                runtime.internal.set_url(self._resources.url)
                try:
                    runtime.internal.tracing.add_deployment(
                        variables, partial(self._log, "platform")
                    )
                except OncewardError as error:
                    self.warnings.append(f"The app is not traced. {error.message}")
                self._service = Service(
                    runtime, [calls.mount], self._logs, self._resources.secret, variables
                )
                async with self._service.running():
                    yield
        finally:
            await self.keeper.stop()

    def _log(self, logger: str, level: str, message: str) -> None:
        """Log a message from the sandbox, with the app's secrets removed."""
        self._logs.note(logger, level, redact(message, self._secrets))


def _overridden(variable: AppVariable, given: Mapping[str, str]) -> AppVariable:
    """Return a variable that reads the deployment's value, if it has a default and one is given."""
    if variable.name not in given or reference_in(variable.value):
        return variable
    return variable.model_copy(update={"value": FROM_ENVIRONMENT + variable.name})
