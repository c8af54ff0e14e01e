"""The demo bank's own web page, which shows the chat widget beside the staff console."""

import asyncio
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

from fastapi import FastAPI, Request, Response

from onceward.app.compile.program import Program
from onceward.demo import bank
from onceward.demo.books import Books
from onceward.mcp.serving import serve
from onceward.runtime.options import RuntimeOptions
from onceward.runtime.runtime import Runtime
from onceward.server import wire
from onceward.server.access.principals import admits
from onceward.server.app import Mount
from onceward.server.routes.console import file_response

PAGE = Path(__file__).with_name("page")
PageFile = Literal["index.html", "bank.css", "bank.js"]


def serve_demo(port: int, books: Books, options: RuntimeOptions) -> None:
    """Serve the bank's assistant and its page on this machine, until the process is stopped."""
    definition = Program(bank.create_app()).compiled(options)
    asyncio.run(serve(definition, "127.0.0.1", port, mounts=[_bank_page(books)], **options))


def _bank_page(books: Books) -> Mount:
    """Return what adds `/demo/` to a server. For a person at a terminal, it opens that page."""
    routes = wire.routes(prefix="/demo", include_in_schema=False)

    @routes.get("/balances", **admits())
    def balances() -> dict[str, int]:
        return books.balances()

    @routes.get("", **admits())
    @routes.get("/", **admits())
    @routes.get("/{name}", **admits())
    def file(request: Request, name: PageFile = "index.html") -> Response:
        return file_response(request, (PAGE / name).read_bytes(), Path(name).suffix)

    @asynccontextmanager
    async def mount(site: FastAPI, runtime: Runtime) -> AsyncIterator[None]:
        site.include_router(routes)
        url = f"{runtime.internal.url}/demo/"
        print(f"The bank's page is at {url}", file=sys.stderr, flush=True)
        if sys.stdout.isatty():  # Opening can block, and the page needs this thread's server.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        yield

    return mount
