"""Installs an app's requirements, once for each distinct set.

Only wheels are installed, so no code of a requirement runs outside the sandbox.
"""

import asyncio
import hashlib
import os
import sys
import tempfile
from asyncio.subprocess import PIPE, STDOUT
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

from onceward._base.distribution import FULL
from onceward._base.json_values import digest
from onceward.errors import config_error
from onceward.workspace.archive import Archive
from onceward.workspace.requirements import requirements_of

TIME_TO_INSTALL = 600


async def installed(archive: Archive, cache: Path) -> Path | None:
    """Install the archive's `requirements.txt` and `lib/*.whl`, unless `cache` has them already.

    Returns the folder that holds the packages, or None if the app has no requirements. Raises an
    OncewardError if a requirement is refused or cannot be installed.
    """
    wanted, wheels = requirements_of(archive)
    if not wanted and not wheels:
        return None
    # The platform's own packages come first on the sandbox's path, so a different version of one
    # would be ignored. Pinning them makes pip report the conflict.
    pinned = sorted({f"{d.name}=={d.version}" for d in distributions() if d.name != FULL})
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in wheels.items()}
    folder = cache / digest(sorted(wanted), hashes, pinned, sys.version)
    if not folder.exists():
        await _install(wanted, wheels, pinned, folder)
    return folder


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
