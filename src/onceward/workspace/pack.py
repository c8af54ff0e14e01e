"""Packages a workspace as an archive, without its secrets, conversations, state and caches."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import orjson

from onceward._base.json_values import Json
from onceward._base.redaction import MIN_LENGTH, SECRET_NAME
from onceward.app.app_fields import CONFIG_FILE
from onceward.app.compile.program import Program
from onceward.app.compile.saving import saved
from onceward.app.loading import Configured
from onceward.app.variable import reference_in
from onceward.errors import config_error
from onceward.workspace.archive import MANIFEST, Archive, Manifest, packed
from onceward.workspace.references import literal_variables, references
from onceward.workspace.requirements import requirements_of

LEFT_OUT = (
    ".*",
    "__pycache__",
    "node_modules",
    "*.pyc",
    "*.kar",
    "*.replies.json",
    "*.env",
    "*.db",
    "*.db-*",
    "*.sqlite*",
)
_STEPS = re.compile(rb"""\bsteps["']? *:""")
_PLACEHOLDER_VALUE = "https://set-when-deployed.invalid"
"""The value of every variable while the app is checked. It is a URL, as some must be."""


def archive_of(
    program: Program | Configured,
    entry: Path,
    root: Path,
    env_files: Mapping[str, Mapping[str, str]],
) -> Archive:
    """Check an app, and package it with the files under `root`.

    Args:
        program: The loaded app.
        entry: The file that the app was loaded from.
        root: The workspace's folder.
        env_files: The variables of each `.env` file, by the file's name.

    Raises:
        OncewardError: The app has a mistake, a requirement is malformed, a file is a symbolic
            link, or a file contains a secret from `env_files`.
    """
    is_python = isinstance(program, Program)
    config = saved(program.app, root) if isinstance(program, Program) else program.document.value
    names = references(config)
    if isinstance(program, Program):
        program = replace(program, allows_absent=True)
    definition = program.compiled({"env": dict.fromkeys(names, _PLACEHOLDER_VALUE)})
    declared = {agent["name"] for agent in config["agents"]} if is_python else set()
    lead = definition.agent
    has_orchestrator = isinstance(program, Program) and program.orchestrator
    coded = [
        a for a in definition.agents.values() if a.respond and not (has_orchestrator and a is lead)
    ]
    manifest = Manifest(
        kind="python" if is_python else "config",
        entry=entry.resolve().relative_to(root.resolve()).as_posix(),
        name=root.resolve().name if _is_nameless(program) else definition.app_id,
        orchestrator=lead.name if has_orchestrator else None,
        worker_text=lead.worker_text,
        custom_agents=tuple(agent.name for agent in coded if agent.name in declared),
        variables=tuple(names),
        defaults=tuple(literal_variables(config)),
    )
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in _files(root)}
    files[CONFIG_FILE] = orjson.dumps(config, option=orjson.OPT_INDENT_2) + b"\n"
    files[MANIFEST] = manifest.to_json(indent=2).encode()
    if leaks := list(_leaks(files, env_files, config)):
        raise config_error(leaks)
    requirements_of(archive := Archive(packed(files)))
    return archive


def _is_nameless(program: Program | Configured) -> bool:
    if not isinstance(program, Program):
        return False
    return not program.app.id and "name" not in program.app.model_fields_set


def _files(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        here = Path(folder)
        folders[:] = [name for name in folders if _is_kept(here / name, root)]
        for path in (here / name for name in (*folders, *names)):
            if _is_kept(path, root) and path.is_symlink():
                raise config_error([f"{path} is a link. Put a copy in its place."])
            if _is_kept(path, root) and path.is_file() and not _is_scenario(path, root):
                yield path


def _is_kept(path: Path, root: Path) -> bool:
    """Return whether a path is packaged. `bin/`, virtual environments and `LEFT_OUT` are not."""
    is_generated = path == root / "bin" or (path / "pyvenv.cfg").exists()
    return not is_generated and not any(fnmatch(path.name, pattern) for pattern in LEFT_OUT)


def _is_scenario(path: Path, root: Path) -> bool:
    """Return whether a file is a scenario, which may hold what a real user once said."""
    is_placed = path.is_relative_to(root / "scenarios") and path.suffix in (".yml", ".yaml")
    return is_placed and bool(_STEPS.search(path.read_bytes()))


def _leaks(
    files: Mapping[str, bytes], env_files: Mapping[str, Mapping[str, str]], config: Json
) -> Iterator[str]:
    """Yield a message for each file that contains the value of a secret variable."""
    secured = {reference_in(v["value"]) for v in config.get("appVariables", ()) if v["isSecured"]}
    for source, variables in env_files.items():
        for name, value in variables.items():
            if len(value) >= MIN_LENGTH and (name in secured or SECRET_NAME.search(name)):
                forms = value.encode(), orjson.dumps(value)[1:-1]
                for file in (f for f, data in files.items() if any(form in data for form in forms)):
                    yield f"{file} holds the value of {name} from {source}. Use $env.{name}."
