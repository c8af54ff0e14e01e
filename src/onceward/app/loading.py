"""Loading an app from a Python file or from a `config.yml`."""

import importlib
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from onceward.app.app import App, started
from onceward.app.compile.program import Program
from onceward.config.document import Document
from onceward.config.loader import definition_of
from onceward.definition.specs import Definition
from onceward.errors import config_error
from onceward.runtime.options import RuntimeOptions


@dataclass(frozen=True)
class Configured:
    """An app that is defined by a `config.yml`. It compiles in the same way as a `Program`."""

    document: Document

    def compiled(self, options: RuntimeOptions) -> Definition:
        return definition_of(self.document, options)


def load_file(path: Path) -> Program | Configured:
    """Load the app in a Python file or in a `config.yml`."""
    return import_app(path) if path.suffix == ".py" else Configured(Document.read(path))


def import_app(path: Path) -> Program:
    """Import a Python file, and return the app that it defines.

    The file defines `create_app()` or `app`, and may define `orchestrator_cls` and `custom_agents`.
    Alternatively it defines `start(host, port)`, which calls `app.start`. That call is intercepted,
    so no server is started.

    Raises:
        OncewardError: If the file defines no app.
    """
    path = path.resolve(strict=True)
    root = root_of(path)
    sys.path[:0] = dict.fromkeys(map(str, (root, path.parent)))
    module = importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
    if callable(start := getattr(module, "start", None)):
        programs: list[Program] = []
        token = started.set(programs)
        try:
            start(host="127.0.0.1", port=8080)
        finally:
            started.reset(token)
        if programs:
            return replace(programs[0], root=root)
    app = module.create_app() if hasattr(module, "create_app") else getattr(module, "app", None)
    if not isinstance(app, App):
        raise config_error([f"{path.name} must define create_app() or app, to give an App."])
    found = vars(module)
    return Program(app, found.get("orchestrator_cls"), found.get("custom_agents", ()), root)


def root_of(entry: Path) -> Path:
    """Return the app's folder: the entry file's own, or its parent if that one is `src`."""
    folder = entry.resolve().parent
    return folder.parent if folder.name == "src" else folder
