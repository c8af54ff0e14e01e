"""The worker script that parses documents.

A job holds one file. The reply holds either the file's text in sections, each with its place (a
page or the headings above it), or the reason why the file cannot be read. Each format's module is
imported when it is needed, so plain text needs no library.
"""

import base64
import json
import signal
import sys
from importlib import import_module
from pathlib import Path

MAX_MEMORY = 1024 * 1024 * 1024
_MODULES = {"html": "html", "pdf": "pdf", "docx": "docx"}


def answer(job: dict[str, str]) -> dict[str, object]:
    """Return the reply to one job: its `sections` and `gaps`, or else a `problem`."""
    from onceward._subprocess.formats import Unreadable

    module = import_module(f"onceward._subprocess.formats.{_MODULES.get(job['format'], 'text')}")
    try:
        if not (data := base64.b64decode(job["data"])) and job["format"] in ("pdf", "docx"):
            raise Unreadable("it is empty")
        found, gaps = getattr(module, job["format"])(data)
        sections = [(place, text.strip()) for place, text in found if text.strip()]
        if not sections and job["format"] in _MODULES:
            raise Unreadable(", and ".join(["it shows no text", *gaps]))
        return {"sections": sections, "gaps": gaps}
    except Unreadable as error:
        return {"problem": str(error)}
    except MemoryError:
        return {"problem": "it takes too much memory to read"}
    except Exception as error:
        return {"problem": f"it is damaged ({type(error).__name__})"}


def main() -> None:
    sys.path.append(str(Path(__file__).parents[2]))  # wherever the parent found Onceward
    sys.setrecursionlimit(3000)
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    for line in sys.stdin.buffer:
        job = json.loads(line)
        if hasattr(signal, "alarm"):  # ends a stuck job even if the parent has died
            signal.alarm(int(job["seconds"]) + 2)
        reply = json.dumps(answer(job), ensure_ascii=False)
        sys.stdout.buffer.write(reply.encode(errors="replace") + b"\n")
        sys.stdout.buffer.flush()
        if hasattr(signal, "alarm"):
            signal.alarm(0)


if __name__ == "__main__":
    main()
