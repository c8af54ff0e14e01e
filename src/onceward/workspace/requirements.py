"""Reads and checks an archive's requirements, both when it is packaged and when it is deployed."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from email.parser import BytesHeaderParser
from fnmatch import fnmatch
from pathlib import PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from onceward._base.distribution import FULL, SLIM
from onceward.errors import config_error
from onceward.workspace.archive import MAX_UNPACKED, Archive

FILE = "requirements.txt"


def requirements_of(archive: Archive) -> tuple[list[str], dict[str, bytes]]:
    """Return the entries of `requirements.txt`, and the wheels in `lib/` by their file names.

    Onceward itself is left out, because the platform provides it. Raises an OncewardError for
    anything that a platform would refuse to install.
    """
    text = archive.read(FILE).decode("utf-8-sig", "replace") if FILE in archive.names else ""
    wanted = list(_checked_requirements(text.splitlines(), FILE))
    wheels = {
        name: archive.read(path)
        for path in archive.names
        if fnmatch(path, "lib/*.whl")
        and not (name := PurePosixPath(path).name).startswith((f"{FULL}-", "onceward_slim-"))
    }
    for name, data in wheels.items():
        list(_checked_requirements(_dependencies_of(name, data), name))
    return wanted, wheels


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
        if canonicalize_name(requirement.name) not in (FULL, SLIM):
            yield str(requirement)


def _dependencies_of(name: str, wheel: bytes) -> list[str]:
    """Return the `Requires-Dist` entries of a wheel, after checking its unpacked size."""
    try:
        with zipfile.ZipFile(io.BytesIO(wheel)) as files:
            if sum(each.file_size for each in files.infolist()) > MAX_UNPACKED:
                raise config_error([f"lib/{name} unpacks to more than {MAX_UNPACKED >> 20} MB."])
            found = [files.read(n) for n in files.namelist() if n.endswith(".dist-info/METADATA")]
    except zipfile.BadZipFile:
        raise config_error([f"lib/{name} is not a wheel."]) from None
    parsed = map(BytesHeaderParser().parsebytes, found)
    return [str(each) for metadata in parsed for each in metadata.get_all("Requires-Dist", [])]
