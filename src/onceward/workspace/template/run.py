"""The `onceward` command for this workspace. Start with `python run.py chat`."""

from onceward.cli import main

if __name__ == "__main__":
    main(app_module="src.app")
