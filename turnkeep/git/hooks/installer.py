"""Installs turnkeep's hooks alongside a repository's existing ones, and uninstalls them.

In the default hooks folder, an existing hook moves to a sibling folder, and turnkeep's hook runs
it. Any other folder may be tracked, or shared with other repositories, so it is left alone:
`core.hooksPath` then names a private folder, whose scripts run that folder's hooks.
"""

import os
import sys
from pathlib import Path
from shlex import quote

from turnkeep.git.checkpoints.branch import LAYOUTS
from turnkeep.git.hooks.scripts import BODIES, MARKER, script
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import write_atomically

# Siblings of `hooks`, so that a moved hook's relative paths and symlinks still resolve.
_MOVED = "hooks-before-turnkeep"
_PRIVATE = "hooks-turnkeep"
_EARLIER_PATH = "turnkeep.earlierHooksPath"
_FORWARDED = (
    "applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit",
    "pre-rebase", "post-checkout", "post-merge", "post-rewrite", "pre-auto-gc",
)  # fmt: skip
# Forwarded only if the user has them: they run very often, or their presence changes what git does.
_FORWARDED_IF_PRESENT = (
    "reference-transaction", "post-index-change", "push-to-checkout", "proc-receive",
    "pre-receive", "update", "post-receive", "post-update", "sendemail-validate",
    "p4-changelist", "p4-prepare-changelist", "p4-post-changelist", "p4-pre-submit",
)  # fmt: skip


def enable(repo: Repo, name: str = "turnkeep", remote: str | None = None) -> list[str]:
    """Install the hooks, or renew them. Returns lines to print."""
    if name not in LAYOUTS:
        raise GitError(f"{name!r} is not a layout's name. Use {' or '.join(LAYOUTS)}.")
    if remote is not None and remote not in repo.text("remote").splitlines():
        raise GitError(f"There is no remote {remote!r}. Add it with: git remote add NAME URL")
    folder = install(repo)
    repo.run("config", "--local", "turnkeep.name", name)
    if remote is not None:
        repo.run("config", "--local", "turnkeep.remote", remote)
    remote = repo.maybe("config", "turnkeep.remote")
    return [
        f"Installed the hooks in {folder}. Hooks that were there before still run.",
        f"Sessions are stored on the branch {LAYOUTS[name].branch}.",
        f"Each push to {remote} also sends its commits' checkpoints: its readers can read them."
        if remote
        else "That branch is not pushed. To push it, run: turnkeep git enable --push REMOTE",
    ]


def disable(repo: Repo) -> list[str]:
    """Put back the hooks and settings that `enable` found. Returns lines to print."""
    was_enabled = is_enabled(repo)
    try:
        _uninstall_from_private(repo)
        _uninstall_from_default(repo)
    except OSError as error:
        raise GitError(f"The hooks cannot be removed: {error}. Fix that and try again.") from None
    repo.maybe("config", "--local", "--remove-section", "turnkeep")
    if not was_enabled:
        return ["turnkeep is not enabled in this repository."]
    return ["Removed the hooks. The checkpoints that were made are kept."]


def is_enabled(repo: Repo) -> bool:
    return repo.maybe("config", "--local", "turnkeep.name") is not None


def displaced(repo: Repo) -> list[str]:
    """The hooks that git would not run, as after another tool has set `core.hooksPath`."""
    folder = _active_folder(repo)
    paths = {hook: _script_path(folder, hook) for hook in BODIES}
    return [hook for hook, at in paths.items() if not (_is_ours(at) and os.access(at, os.X_OK))]


def missing(repo: Repo) -> list[str]:
    """The hooks that git would not run, or that another installation or release wrote."""
    folder, gone = _active_folder(repo), displaced(repo)
    python = f"\npython={quote(sys.executable)}\n"

    def is_current(hook: str) -> bool:
        text = os.fsdecode(_script_path(folder, hook).read_bytes())
        return python in text and BODIES[hook] in text

    return [hook for hook in BODIES if hook in gone or not is_current(hook)]


def warning(repo: Repo) -> str | None:
    """What to tell a person whose hooks are displaced. No hook can, since none runs."""
    if not (is_enabled(repo) and displaced(repo)):
        return None
    return (
        f"Git no longer runs turnkeep's hooks in {repo.root}, so commits are not linked to "
        "sessions. Another tool may have replaced them, or set core.hooksPath. "
        "Run: turnkeep git doctor"
    )


def install(repo: Repo) -> Path:
    default = repo.common_dir / "hooks"
    try:
        _uninstall_from_private(repo)
        configured = repo.maybe("config", "--type=path", "core.hooksPath")
        if configured is None and not default.is_symlink():
            _install_in_default(repo)
            return default
        _uninstall_from_default(repo)
        return _install_in_private(repo, str(default) if configured is None else configured)
    except OSError as error:
        raise GitError(f"The hooks cannot be written: {error}. Fix that and try again.") from None


def _active_folder(repo: Repo) -> Path:
    return Path(repo.text("rev-parse", "--path-format=absolute", "--git-path", "hooks"))


def _is_ours(path: Path) -> bool:
    return path.is_file() and MARKER.encode() in path.read_bytes()[:200]


def _script_path(folder: Path, hook: str) -> Path:
    """Where our script belongs. The pre-commit tool renames it to `.legacy`, and runs it there."""
    renamed, path = folder / f"{hook}.legacy", folder / hook
    adopted = _is_ours(renamed) and path.is_file() and b"pre-commit" in path.read_bytes()
    return renamed if adopted and not _is_ours(path) else path


def _write(path: Path, hook: str, earlier: str) -> None:
    write_atomically(path, os.fsencode(script(hook, sys.executable, earlier)))
    path.chmod(0o755)


def _back_up(path: Path) -> None:
    if os.path.lexists(path):
        path.rename(path.with_name(f"{path.name}.replaced-{os.urandom(3).hex()}"))


def _install_in_default(repo: Repo) -> None:
    default, moved = repo.common_dir / "hooks", repo.common_dir / _MOVED
    for hook in BODIES:
        path = _script_path(default, hook)
        if os.path.lexists(path) and not _is_ours(path):
            moved.mkdir(exist_ok=True)
            _back_up(moved / hook)
            path.rename(moved / hook)
        _write(path, hook, f'"$common"/{_MOVED}')
    # A moved hook may look for files next to itself.
    for path in default.iterdir() if moved.exists() else ():
        needless = path.suffix == ".sample" or _is_ours(path) or path.name in BODIES
        if not needless and not os.path.lexists(link := moved / path.name):
            link.symlink_to(f"../hooks/{path.name}")


def _uninstall_from_default(repo: Repo) -> None:
    default, moved = repo.common_dir / "hooks", repo.common_dir / _MOVED
    for hook in BODIES:
        for path in default.glob(f"{hook}*"):
            if _is_ours(path):
                path.unlink()
    if not moved.is_dir():
        return
    default.mkdir(exist_ok=True)
    for path in list(moved.iterdir()):
        if path.is_symlink() and path.readlink() == Path("../hooks", path.name):
            path.unlink()
        elif os.path.lexists(default / path.name):
            path.rename(default / f"{path.name}.replaced-{os.urandom(3).hex()}")
        else:
            path.rename(default / path.name)
    moved.rmdir()


def _install_in_private(repo: Repo, earlier: str) -> Path:
    private = repo.common_dir / _PRIVATE
    present = [hook for hook in _FORWARDED_IF_PRESENT if (repo.root / earlier / hook).exists()]
    for hook in (*BODIES, *_FORWARDED, *present):
        _write(private / hook, hook, quote(earlier))
    if (local := repo.maybe("config", "--local", "core.hooksPath")) is not None:
        repo.run("config", "--local", _EARLIER_PATH, local)
    repo.run("config", "--local", "core.hooksPath", str(private))
    if _active_folder(repo).resolve() != private.resolve():
        _uninstall_from_private(repo)
        raise GitError(
            "core.hooksPath is set where it overrides the repository's settings. "
            "Find it with `git config --show-origin core.hooksPath`, and move it to .git/config."
        )
    return private


def _uninstall_from_private(repo: Repo) -> None:
    # Compare only the folder's name, since the repository may have been moved.
    if Path(repo.maybe("config", "--local", "core.hooksPath") or "").name == _PRIVATE:
        if (earlier := repo.maybe("config", "--local", _EARLIER_PATH)) is None:
            repo.run("config", "--local", "--unset", "core.hooksPath")
        else:
            repo.run("config", "--local", "core.hooksPath", earlier)
    repo.maybe("config", "--local", "--unset", _EARLIER_PATH)
    private = repo.common_dir / _PRIVATE
    if private.is_dir():
        for path in list(private.iterdir()):
            if _is_ours(path):
                path.unlink()
            elif ".replaced-" not in path.name:
                _back_up(path)
        if not any(private.iterdir()):
            private.rmdir()
