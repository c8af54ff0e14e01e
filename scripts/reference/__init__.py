"""Writes the pages under docs/reference from the code. `make reference` runs it."""

from scripts.reference import commands, config, errors, python_api, routes

NOTICE = "<!-- Written from the code by `make reference`. Change the code, and not this page. -->"


def pages() -> dict[str, str]:
    """Return the text of each page, by its file's name."""
    writers = {
        "python.md": python_api.page,
        "config.md": config.page,
        "commands.md": commands.page,
        "routes.md": routes.page,
        "errors.md": errors.page,
    }
    return {name: "\n\n".join([*write(), NOTICE]) + "\n" for name, write in writers.items()}
