"""`python -m turnkeep` is the `turnkeep` command."""

from turnkeep.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
