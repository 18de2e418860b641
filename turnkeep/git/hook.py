"""The entry point of the installed hook scripts. It never fails, and warns at most once a commit."""

import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

from turnkeep.git.hooks import linker
from turnkeep.git.hooks.invocation import Invocation
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import write_atomically


def main(hook: str, *args: str) -> None:
    try:
        repo = Repo.find()
    except GitError:
        return
    warning = ""
    try:
        _run(repo, hook, args)
    except GitError as error:
        warning = str(error)
    except Exception as error:  # Whatever went wrong, the commit goes on.
        warning = f"{type(error).__name__}: {error}. Run: turnkeep git doctor"
    # Several hooks run for one commit. Earlier ones save their warning for post-commit to print.
    saved_warning = repo.home / "stamps" / "warning"
    with suppress(OSError):
        if hook == "post-commit" and saved_warning.exists():
            warning = warning or saved_warning.read_text(errors="replace")
            saved_warning.unlink()
        elif warning and hook in ("prepare-commit-msg", "commit-msg"):
            write_atomically(saved_warning, warning.encode(errors="replace"))
            return
        elif hook == "prepare-commit-msg":
            saved_warning.unlink(missing_ok=True)  # It was about a commit that was aborted.
    if warning:
        print("turnkeep:", "".join(each if each.isprintable() else " " for each in warning))


def _run(repo: Repo, hook: str, args: tuple[str, ...]) -> None:
    if hook == "prepare-commit-msg":
        linker.prepare_commit_msg(
            repo, Invocation.find(), Path(args[0]), args[1] if args[1:] else ""
        )
    elif hook == "commit-msg":
        linker.commit_msg(repo, Invocation.find(), Path(args[0]))
    elif hook == "post-commit":
        linker.post_commit(repo, Invocation.find())
    elif hook == "pre-push":
        from turnkeep.git.hooks.pre_push import on_push

        updates = sys.stdin.buffer.read().decode(errors="replace")
        if warning := on_push(repo, args[0], args[1], updates):
            raise GitError(warning)


if __name__ == "__main__":
    gc.disable()
    main(*sys.argv[1:])
    # Tearing the interpreter down would take a fifth of the hook's time.
    sys.stdout.flush()
    os._exit(0)
