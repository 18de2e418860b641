import json
import random
import string
import subprocess
import sys

import pytest

from tests.git.parts import linked, part, turn
from tests.git.repos import BRANCH
from turnkeep.core.messages import ModelReply, UserMessage
from turnkeep.git import scanner
from turnkeep.git.redaction import Redactor, prepare
from turnkeep.git.repo import GitError
from turnkeep.git.state import SessionFiles, write_atomically
from turnkeep.transcripts import read_messages


def drawn(length, seed=0):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


def test_a_token_appears_in_no_object_of_the_branch(box):
    # Too regular for the entropy test, so only the scanner's rules can find them.
    token, key, word = "ghp" + "_" + "ab" * 18, "AKIA" + "QZ" * 8, "correct horse"
    noise, pem = drawn(40), "shortline"
    edge = "-----{} RSA PRIVATE " + "KEY-----"
    args = json.dumps({"command": f"printf 'x\\n{key}'", "env": {"password": word}, "id": noise})
    result = f"a\n{token}\n\x1b[1m{key}\n{edge.format('BEGIN')}\nAb: c\n{pem}\n{edge.format('END')}"
    messages = [
        *turn(f"Use {token} on postgres://me:hunter22@db", args, result),
        *turn("DB_PASSWORD=hunter22", args[:-2], json.dumps({token: json.dumps([f"\n{key}"])})),
    ]
    approvals = [{"args": json.loads(args), "by": noise}]
    checkpoint = linked(box, part(token, messages, files=[f"{key}.txt"], approvals=approvals))

    ids = box.repo.run("rev-list", "--objects", "--no-object-names", BRANCH)
    objects = box.repo.run("cat-file", "--batch", data=ids).decode(errors="replace")
    assert "Use REDACTED on postgres://me:REDACTED@db" in objects
    assert [each for each in (token, key, word, noise, pem, "hunter22") if each in objects] == []
    reply = read_messages(box.stored(checkpoint, "0/full.jsonl").encode()).messages[1]
    assert json.loads(reply.calls[0].args)["env"] == {"password": "REDACTED"}


def test_hashes_ids_paths_and_signatures_survive(box):
    call = f"toolu_01{drawn(22)}"
    text = (
        f"{box.git('rev-parse', 'HEAD')} {call} 3f2b8c1e-9a4d-4e7f-b1c2-5d6e7f8a9b0c "
        "src/main/java/com/acme/OAuth2AuthorizationRequestResolver.java "
        "/usr/lib/x86_64-linux-gnu/libQt5Core test_a_token_is_in_no_git_object_v2"
    )
    parts = [
        {"part_kind": "thinking", "content": text, "signature": drawn(200)},
        {"part_kind": "tool-call", "tool_name": "t", "tool_call_id": drawn(32), "args": "{ }"},
    ]
    given = part(messages=[UserMessage(text=text), ModelReply(parts=parts)])
    assert box.stored(linked(box, given), "0/full.jsonl") + "\n" == given.transcript.decode()


def test_nearly_every_random_run_of_32_characters_is_caught(box):
    redactor = Redactor(box.repo)
    assert sum(redactor.text(drawn(32, seed)) == "REDACTED" for seed in range(1000)) >= 980


def test_a_very_long_word_does_not_stall_redaction(box):
    assert Redactor(box.repo).text("password" * 3000) == "password" * 3000


def test_nothing_is_written_when_redaction_fails(box, monkeypatch):
    broken = part()
    broken.transcript += b'{"torn": '
    with pytest.raises(GitError, match="cannot be redacted"):
        linked(box, broken)
    monkeypatch.setattr(scanner, "find_spec", lambda name: None)
    with pytest.raises(GitError, match="scanner is missing"):
        linked(box)
    assert box.tip() is None


def test_a_prepared_hook_redacts_only_new_lines_and_never_imports_the_scanner(box, monkeypatch):
    files = SessionFiles.of(box.repo, "app", "s")
    write_atomically(files.transcript, part().transcript)
    prepare(files)
    scanned, scan = [], Redactor._line
    monkeypatch.setattr(Redactor, "_line", lambda me, line: scanned.append(line) or scan(me, line))
    longer = part(messages=[*turn(), UserMessage(text="More")])
    assert box.stored(linked(box, longer), "0/full.jsonl") + "\n" == longer.transcript.decode()
    assert scanned == longer.transcript.splitlines()[4:]
    script = (
        "import sys; from turnkeep.git.redaction import Redactor, Repo;"
        "Redactor(Repo.find()).text('x');"
        "assert not {'detect_secrets', 'pydantic'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=box.root, check=True)
