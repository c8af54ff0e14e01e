"""The `onceward` command."""

import sys

from onceward._base.distribution import CLI_MODULES, are_installed, missing_extra_message


def main(app_module: str | None = None) -> None:
    """Run the command, or say how to install its libraries if they are missing.

    Args:
        app_module: The module of the app, as a workspace's `run.py` names it, such as `src.app`.
    """
    if not are_installed(*CLI_MODULES):
        sys.exit(f"Error: {missing_extra_message('The onceward command', 'cli')}")
    from onceward.cli import runner

    runner.main(app_module)
