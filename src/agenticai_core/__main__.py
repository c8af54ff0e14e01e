"""`python -m agenticai_core` is `onceward`."""

from onceward.cli.runner import main

if __name__ == "__main__":
    main()
