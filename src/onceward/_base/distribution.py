"""Which distribution installed this package, and which optional libraries are present.

The `onceward` package comes from one of two distributions: `onceward`, or `onceward-slim`, which
leaves most libraries to extras.
"""

from functools import cache
from importlib.util import find_spec

FULL, SLIM = "onceward", "onceward-slim"

CLI_MODULES = ("dotenv", "httpx2", "packaging", "typer")
"""The modules of the `cli` extra."""
SERVER_MODULES = (
    *("cryptography", "fastapi", "httptools", "mcp", "mcp_types"),
    *("prometheus_client", "python_multipart", "uvicorn"),
)
"""The modules that a complete server needs, for HTTP and MCP together."""


def installed_name() -> str:
    """Return the name of the distribution that installed this package."""
    return _installed()[0]


def installed_version() -> str:
    """Return this package's version, or `0+unknown` if it was copied without its metadata."""
    return _installed()[1]


def missing_extra_message(what: str, extra: str) -> str:
    """Return a sentence that names the command which installs the extra for the feature `what`."""
    return f"{what} needs its extra: pip install '{installed_name()}[{extra}]'."


def are_installed(*modules: str) -> bool:
    """Return whether all of these top-level modules are installed, without importing any.

    A bare folder of the same name, such as a project's own `mcp/`, does not count.
    """
    return all((spec := find_spec(name)) and spec.origin for name in modules)


@cache
def _installed() -> tuple[str, str]:
    from importlib import metadata  # slow to import, and rarely needed

    for name in (FULL, SLIM):
        try:
            return name, metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return FULL, "0+unknown"
