"""For mypy, with the plugin in tools/. It is never run."""

from turnkeep import Usage

Usage().replace(requests=1)
Usage().replace(reqests=1)  # type: ignore[call-arg]
Usage().replace(requests="1")  # type: ignore[arg-type]
