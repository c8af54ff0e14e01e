"""`python -m onceward` runs the `onceward` command."""

from onceward.cli import main

if __name__ == "__main__":
    main()
