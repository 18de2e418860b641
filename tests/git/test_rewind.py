"""`git rewind` and its undo, through the command, on real repositories."""

import io
import json
import os
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.git.repos import Coder, Sandbox
from turnkeep.cli.parser import parse
from turnkeep.cli.runner import run_command
from turnkeep.cli.terminal import Terminal
from turnkeep.git.workspace import disk

pytestmark = pytest.mark.seam


@dataclass
class Ran:
    status: int
    text: str


@pytest.fixture(autouse=True)
def _in_the_repository(box, monkeypatch):
    monkeypatch.chdir(box.root)


async def cli(*args, answer=None):
    """`answer` is called in place of a person who is asked to confirm."""
    out = io.StringIO()
    terminal = Terminal(io.StringIO(), out, out)
    if answer:
        terminal.interactive, terminal.confirm = True, answer
    return Ran(await run_command(parse(["git", "rewind", *args]), terminal), out.getvalue())


async def rewind(point="0", *args, status=0):
    ran = await cli(point, "--files-only", "--yes", *args)
    assert ran.status == status, ran.text
    return ran.text


async def undo(*args, status=0):
    ran = await cli("--undo", *args, "--yes")
    assert ran.status == status, ran.text
    return ran.text


async def refused(box, *args):
    before = tree(box)
    text = await rewind("0", *args, status=1)
    assert tree(box) == before
    return text


def tree(box):
    """Every file's bytes and permissions, and every symlink's target."""
    found = {}
    for path in box.root.rglob("*"):
        name = path.relative_to(box.root)
        if path.is_symlink():
            found[str(name)] = str(path.readlink())
        elif path.is_file() and ".git" not in name.parts:
            found[str(name)] = path.read_bytes(), stat.S_IMODE(path.stat().st_mode)
    return found


def read(path):
    return Path(path).read_bytes()


async def round_trip(box, work):
    """A rewind gives back exactly what was there before `work`, and its undo what was after."""
    before = tree(box)
    with Coder(box).call():
        work()
    after = tree(box)
    box.git("gc", "-q", "--prune=now")
    text = await rewind()
    assert tree(box) == before
    box.git("gc", "-q", "--prune=now")
    await undo()
    assert tree(box) == after
    return text


async def test_an_undo_touches_only_what_the_rewind_did_and_can_be_undone(box):
    box.commit("More", {"other": "1\n"})
    coder = Coder(box).turn({"README": "agent\n", "new": "agent\n"})
    box.write({"README": "agent\nand me\n"})
    text = await rewind()
    assert "git restore" not in text
    assert "turnkeep git rewind --undo 1" in text
    assert coder.pending == []
    box.write({"other": "my edit\n", "mine": "x"})
    rewound = tree(box)
    assert (await cli("--undo")).status == 1
    assert tree(box) == rewound
    await undo()
    assert (read("README"), read("new")) == (b"agent\nand me\n", b"agent\n")
    assert (read("other"), read("mine")) == (b"my edit\n", b"x")
    assert coder.pending == ["README", "new"]
    await undo()
    assert (tree(box), coder.pending) == (rewound, [])
    await undo("1")
    await rewind()
    assert tree(box) == rewound
    assert "2 files before an undo" in (await cli()).text


async def test_an_undo_keeps_files_that_changed_since_the_rewind(box):
    Coder(box).turn({"README": "agent\n", "new": "agent\n"})
    await rewind()
    box.write({"README": "mine\n", "new": "mine too\n"})
    before = tree(box)
    text = await undo()
    assert tree(box) == before
    assert "keep     README (it has changed since)" in text
    assert "git show refs/turnkeep/saved/1:PATH" in text
    assert box.git("show", "refs/turnkeep/saved/1:README") == "agent"


async def test_an_undo_outlives_its_session_and_explains_bad_input(box):
    assert "no rewind to undo" in (await cli("--undo")).text
    coder = Coder(box).turn({"new": "agent\n"})
    await rewind()
    coder.tracker.close()
    assert "no save 9" in (await cli("--undo", "9")).text
    assert "no save 0" in (await cli("--undo", "0")).text
    assert "takes no point" in (await cli("0", "--undo")).text
    await undo()
    assert read("new") == b"agent\n"


async def test_another_branch_is_refused_until_the_user_is_back(box):
    box.git("branch", "old")
    box.commit("Newer", {"a": "newer\n" * 50})
    Coder(box).turn({"a": "agent\n"})
    box.commit("The agent's", add=["a"])
    box.git("switch", "-q", "old")
    assert "Switch back to main" in await refused(box)
    box.git("switch", "-q", "main")
    await rewind()
    assert read("a") == b"newer\n" * 50
    box.git("stash", "-q")
    box.git("switch", "-q", "old")
    assert "Switch back to main" in await undo(status=1)


@pytest.mark.parametrize("by", ["the user", "the call"])
async def test_a_pull_matters_only_for_the_files_that_it_changed(box, by):
    box.commit("More", {"a": "1\n2\n3\n4\n5\n"})
    box.git("switch", "-qc", "theirs")
    box.commit("Theirs", {"a": "1\n2\n3\n4\ntheirs\n"})
    box.git("switch", "-q", "main")
    coder = Coder(box).turn({"a": "agent\n2\n3\n4\n5\n", "b": "agent\n"})
    box.commit("The agent's", add=["a", "b"])
    if by == "the call":
        with coder.call():
            box.git("pull", "-q", "--rebase", ".", "theirs")
    else:
        box.git("pull", "-q", "--rebase", ".", "theirs")
    box.commit("Mine on top", {"a": "agent\n2\nmine\n4\ntheirs\n"})
    assert "changed 'a'. Going back" in await refused(box)
    await rewind("0", "--keep", "a")
    assert (b"theirs" in read("a"), Path("b").exists()) == (True, False)


async def test_commits_made_here_do_not_matter(box):
    Coder(box).turn({"README": "agent\n"})
    box.git("switch", "-qc", "feature")
    box.commit("Formatted", {"README": "Agent\n"})
    box.write({"README": "Agent.\n"})
    box.git("commit", "-qa", "--amend", "-m", "Again")
    box.git("reset", "-q", "--soft", "HEAD~")
    box.git("commit", "-qm", "Once more")
    head = box.git("rev-parse", "HEAD")
    await rewind()
    assert (read("README"), box.git("rev-parse", "HEAD")) == (b"hello\n", head)


async def test_a_branch_that_was_already_ahead_matters(box):
    box.git("switch", "-qc", "ahead")
    box.commit("Mine", {"README": "mine\n"})
    box.git("switch", "-q", "main")
    Coder(box).turn({"README": "agent\n"})
    box.git("switch", "-qf", "ahead")
    assert "HEAD has moved" in await refused(box)


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
async def test_an_operation_in_progress_is_refused(box, operation):
    box.git("switch", "-qc", "theirs")
    box.commit("Theirs", {"README": "theirs\n"})
    box.git("switch", "-q", "main")
    Coder(box).turn({"README": "agent\n"})
    box.commit("The agent's", add=["README"])
    assert box.run(operation, "theirs").returncode
    assert "in progress" in await refused(box)


async def test_the_preview_has_a_diff_that_is_escaped_and_cut(box):
    long = "".join(f"line {number}\n" for number in range(500))
    Coder(box).turn({"README": "\x1b[2Jhi\r\n", "long": long, "blob": "\0\1", "wide": "x" * 9000})
    text = (await cli("0")).text
    assert "-\\x1b[2Jhi\\r\n+hello\n" in text
    assert "long  +0 -500" in text
    assert "binary: 2 bytes now" in text
    assert ("\x1b" in text, "line 499" in text, "--full" in text) == (False, False, True)
    assert len(text) < 3000
    assert "-line 499" in (await cli("0", "--full")).text


async def test_files_that_the_user_creates_during_a_call(box, monkeypatch):
    with Coder(box).call():
        box.write({"sub/agents": "a", "sub/notes": "mine", "sub/kept": "k", "sub/draft": "d"})
    box.write({"sub/draft": "still typing"})
    monkeypatch.chdir("sub")
    assert "matches no file" in (await cli("0", "--keep", "kpet", "--yes")).text
    text = await rewind("0", "--keep", "kept")
    assert "cannot tell from the agent's" in text
    assert sorted(tree(box)) == ["README", "sub/draft", "sub/kept"]
    await undo()
    assert read("notes") == b"mine"


async def test_a_file_that_the_user_wrote_in_between_calls_is_not_deleted(box):
    coder = Coder(box).turn({"new": "1\n", "own": "1\n"})
    box.write({"new": "1\nmine\n"})
    coder.turn({"new": "2\nmine\n", "own": "2\n"})
    await rewind()
    assert sorted(tree(box)) == ["README", "new"]


async def test_ignored_files_are_never_lost(box):
    box.commit("Ignore", {".gitignore": "*.env\n"})
    box.write({"a.env": "secret", ":b.env": "secret", "later": "mine"})
    os.utime("a.env", (1e9, 1e9))
    coder = Coder(box)
    with coder.call():
        Path("a.env").rename("moved")
        box.write({".gitignore": "", ":b.env": "secret, edited", "later": "agent", "new": "n"})
    box.write({".gitignore": "later\n"})
    await rewind()
    assert (read("moved"), read(":b.env"), read("later")) == (
        b"secret",
        b"secret, edited",
        b"agent",
    )
    assert not Path("new").exists()


async def test_an_edit_that_git_is_told_to_overlook_is_saved(box):
    box.write({"README": "before\n"})
    Coder(box).turn({"README": "agent\n"})
    box.git("update-index", "--assume-unchanged", "README")
    box.write({"README": "mine\n"})
    await rewind()
    await undo()
    assert read("README") == b"mine\n"


async def test_folders_links_modes_moves_and_odd_names(box):
    odd = ["*", "-rf", "a\nb", ":(top)x", 'q"\\', os.fsdecode(b"\xff"), "é "]
    box.commit("More", dict.fromkeys(["folder/deep/x", "file", "run", "link", "old", *odd], "1"))
    Path("was-link").symlink_to("README")
    Path("README").chmod(0o600)
    os.utime("old", (1e9, 1e9))

    def work():
        shutil.rmtree("folder")
        box.write({"folder": "2", "file": None, "file/deep/x": "2", "link": None, "was-link": None})
        box.write({"was-link": "2", "README": "2"})
        box.write(dict.fromkeys([*odd, *(f"{name}2" for name in odd)], "2"))
        Path("link").symlink_to("./README/")
        Path("run").chmod(0o755)
        Path("old").rename("moved")

    text = await round_trip(box, work)
    assert "restore  a\\nb" in text
    assert "(mode 755 becomes mode 644)" in text


async def test_line_endings_and_filters_change_no_byte(box):
    box.git("config", "filter.strip.clean", "sed /private/d")
    box.commit("Filters", {".gitattributes": "*.txt text\n*.nb filter=strip\n*.bat eol=crlf\n"})
    box.commit("Clean", {"c.bat": "clean\r\n"})
    box.write({"a.txt": "one\r\ntwo\n", "b.nb": "code\nprivate\n"})
    changed = {"a.txt": "1\r\n2\n", "b.nb": "more\nprivate too\n", "c.bat": "x\n"}
    await round_trip(box, lambda: box.write(changed))


async def test_it_needs_no_commit_name_or_signing_key(tmp_path, monkeypatch):
    box = Sandbox.init(tmp_path / "unborn")
    monkeypatch.chdir(box.root)
    Path(os.environ["GIT_CONFIG_GLOBAL"]).write_text(
        "[user]\nuseConfigOnly = true\n[commit]\ngpgSign = true\n[gpg]\nprogram = false\n"
        "[core]\nlogAllRefUpdates = always\n"
    )
    await round_trip(box, lambda: box.write({"a": "1"}))
    box.git("add", "a")
    box.git("-c", "user.name=a", "-c", "user.email=a@b", "commit", "--no-gpg-sign", "-qm", "First")
    await rewind()
    assert tree(box) == {}
    box.git("fsck", "--strict")


async def test_a_folder_that_became_a_repository_is_left_alone(box):
    box.commit("More", {"lib/a": "1"})
    Coder(box).turn({"lib/a": "2", "lib/b": "2"})
    Sandbox.init(box.root / "lib").commit("Split off", add=["a", "b"])
    before = tree(box)
    assert "inside another repository" in await rewind()
    assert tree(box) == before


async def test_the_index_is_left_alone_and_the_preview_says_so(box):
    Coder(box).turn({"README": "agent\n"})
    box.git("add", "README")
    index = read(".git/index")
    assert "would still be committed" in await rewind()
    assert read(".git/index") == index


async def test_each_work_tree_has_its_own_undo(box, tmp_path, monkeypatch):
    box.git("worktree", "add", "-q", str(tmp_path / "other"))
    other = Sandbox(tmp_path / "other")
    Coder(box).turn({"a": "here"})
    Coder(other).turn({"a": "there"})
    await rewind()
    monkeypatch.chdir(other.root)
    with Coder(box).call():
        await rewind()
    monkeypatch.chdir(box.root)
    await undo()
    assert (read("a"), list(tree(other))) == (b"here", ["README"])


async def test_an_edit_between_the_preview_and_the_yes_stops_it(box):
    async def edit(_):
        box.write({"README": "mine\n"})
        return True

    Coder(box).turn({"README": "agent\n"})
    # Without --files-only: it must stop before it looks for a server to fork on.
    ran = await cli("0", answer=edit)
    assert (ran.status, read("README")) == (1, b"mine\n")
    assert "changed since the preview" in ran.text


async def test_a_call_of_any_session_stops_it(box):
    Coder(box).turn({"README": "agent\n"})
    with Coder(box, "other").call():
        ran = await cli("0", "--session", "s1", "--files-only", "--yes")
    assert ("is running" in ran.text, read("README")) == (True, b"agent\n")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("error", [Killed(), OSError(28, "No space left on device")])
async def test_a_rewind_or_undo_that_stops_halfway_can_be_undone(box, monkeypatch, error):
    box.commit("More", {"a": "1", "b": "1", "c": "1"})
    Coder(box).turn({"a": "2", "b": "2", "c": "2", "d": "2"})
    before, write = tree(box), disk.write

    async def stopped(at, *args):
        def failing(root, path, file):
            if path == at:
                (root / ".turnkeep-rewinding").write_text("half")
                raise error
            write(root, path, file)

        with monkeypatch.context() as patch:
            patch.setattr(disk, "write", failing)
            if isinstance(error, Killed):
                with pytest.raises(Killed):
                    await cli(*args, "--yes")
            else:
                assert "rewind --undo" in (await cli(*args, "--yes")).text

    await stopped("c", "0", "--files-only")
    assert "did not finish" in (await cli()).text
    await stopped("b", "--undo")
    await undo()
    assert tree(box) == before


async def test_a_point_of_the_first_release_finds_its_head_in_the_reflog(box):
    box.git("branch", "old")
    box.commit("Newer", {"README": "newer\n"})
    Coder(box).turn({"README": "agent\n"})
    for ref in box.git("for-each-ref", "--format=%(refname)", "refs/turnkeep").split():
        box.git("update-ref", ref, f"{ref}^{{tree}}")
    box.git("switch", "-qf", "old", env={"GIT_COMMITTER_DATE": "@4000000000 +0000"})
    assert "HEAD has moved" in await refused(box)


async def test_refs_point_at_commits_and_those_of_the_first_release_are_converted(box):
    def kinds():
        return set(box.git("for-each-ref", "--format=%(objecttype)", "refs/turnkeep").split())

    box.write({"README": "mine\n"})
    coder = Coder(box).turn({"README": "agent\n", "new": "agent\n"})
    assert kinds() == {"commit"}
    folder = coder.tracker.files.folder
    (point,) = json.loads((folder / "points.json").read_text())
    assert set(point) == {"number", "checkpoint", "tree", "at", "label", "changed"}
    (folder / "created.json").unlink()
    for ref in box.git("for-each-ref", "--format=%(refname)", "refs/turnkeep").split():
        box.git("update-ref", ref, f"{ref}^{{tree}}")
    old = "refs/turnkeep/saved/20260101-000000-abcdef0"
    box.git("update-ref", old, point["tree"])
    box.git("gc", "-q", "--prune=now")
    await rewind()
    assert (kinds(), list(tree(box)), read("README")) == ({"commit"}, ["README"], b"mine\n")
    assert box.git("show", f"{old}:README") == "mine"


async def test_a_users_later_file_that_the_agent_moved_is_kept(box):
    coder = Coder(box).turn({"README": "agent\n", "own": "agent's"})
    box.write({"notes": "mine"})
    for step in "1", "2":
        with coder.call():
            for path in list(Path().glob("[!.]*")):
                os.utime(path.rename(f"{path}{step}"), (1e9, 1e9))
    await rewind()
    assert sorted(tree(box)) == ["README", "notes12"]
