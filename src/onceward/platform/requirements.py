"""Installs an app's requirements, once for each distinct set.

Only wheels are installed, so no code of a requirement runs outside the sandbox.
"""

import asyncio
import hashlib
import io
import os
import sys
import tempfile
import zipfile
from asyncio.subprocess import PIPE, STDOUT
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.parser import BytesHeaderParser
from fnmatch import fnmatch
from importlib.metadata import distributions
from pathlib import Path, PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from onceward._base.distribution import SLIM
from onceward._base.json_values import digest
from onceward.errors import config_error
from onceward.workspace.archive import Archive

FILE = "requirements.txt"
TIME_TO_INSTALL = 600
SUPPLIED = "onceward"
"""The distribution that the platform itself provides, which is never installed for an app."""


async def installed(archive: Archive, cache: Path) -> Path | None:
    """Install the archive's `requirements.txt` and `lib/*.whl`, unless `cache` has them already.

    Returns the folder that holds the packages, or None if the app has no requirements. Raises an
    OncewardError if a requirement is refused or cannot be installed.
    """
    text = archive.read(FILE).decode("utf-8-sig", "replace") if FILE in archive.names else ""
    wanted = list(_checked_requirements(text.splitlines(), FILE))
    wheels = {
        name: archive.read(path)
        for path in archive.names
        if fnmatch(path, "lib/*.whl")
        and not (name := PurePosixPath(path).name).startswith((f"{SUPPLIED}-", "onceward_slim-"))
    }
    if not wanted and not wheels:
        return None
    for name, data in wheels.items():
        list(_checked_requirements(_dependencies_of(name, data), name))
    # The platform's own packages come first on the sandbox's path, so a different version of one
    # would be ignored. Pinning them makes pip report the conflict.
    pinned = sorted({f"{d.name}=={d.version}" for d in distributions() if d.name != SUPPLIED})
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in wheels.items()}
    folder = cache / digest(sorted(wanted), hashes, pinned, sys.version)
    if not folder.exists():
        await _install(wanted, wheels, pinned, folder)
    return folder


def _checked_requirements(lines: Iterable[str], source: str) -> Iterator[str]:
    """Yield the requirements in `lines`, refusing pip options, URLs and file names."""
    for line in filter(None, (f" {line}".partition(" #")[0].strip() for line in lines)):
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            requirement = None
        if (
            not requirement
            or requirement.url
            or requirement.name.endswith((".zip", ".gz", ".whl", ".tar"))
        ):
            advice = "Give a name and a version, or put its wheel in lib/."
            raise config_error([f"{source}: {line[:200]!r} cannot be installed. {advice}"])
        if canonicalize_name(requirement.name) not in (SUPPLIED, SLIM):
            yield str(requirement)


def _dependencies_of(name: str, wheel: bytes) -> list[str]:
    """Return the `Requires-Dist` entries of a wheel, after checking its unpacked size."""
    try:
        with zipfile.ZipFile(io.BytesIO(wheel)) as files:
            if sum(each.file_size for each in files.infolist()) > 500 * 2**20:
                raise config_error([f"lib/{name} unpacks to more than 500 MB."])
            found = [files.read(n) for n in files.namelist() if n.endswith(".dist-info/METADATA")]
    except zipfile.BadZipFile:
        raise config_error([f"lib/{name} is not a wheel."]) from None
    parsed = map(BytesHeaderParser().parsebytes, found)
    return [str(each) for metadata in parsed for each in metadata.get_all("Requires-Dist", [])]


async def _install(
    wanted: list[str], wheels: dict[str, bytes], pinned: list[str], folder: Path
) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        work = Path(name)
        (work / "ours.txt").write_text("\n".join(pinned))
        for wheel, data in wheels.items():
            (work / wheel).write_bytes(data)
        process = await asyncio.create_subprocess_exec(
            *(
                sys.executable,
                "-m",
                "pip",
                "install",
                "--quiet",
                "--only-binary=:all:",
                "--no-input",
            ),
            *("--target=site", "--constraint=ours.txt", "--", *wanted, *(f"./{w}" for w in wheels)),
            cwd=work,
            env=os.environ
            | {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_ROOT_USER_ACTION": "ignore"},
            stdout=PIPE,
            stderr=STDOUT,
        )
        try:
            output, _ = await asyncio.wait_for(process.communicate(), TIME_TO_INSTALL)
        except TimeoutError:
            raise config_error(
                [f"The requirements took over {TIME_TO_INSTALL} s to install."]
            ) from None
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            said = output.decode(errors="replace").strip()[-2000:]
            raise config_error([f"The requirements cannot be installed as wheels:\n{said}"])
        (work / "site").mkdir(exist_ok=True)
        with suppress(OSError):  # Another release has installed the same set in the meantime.
            (work / "site").rename(folder)
