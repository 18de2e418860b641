"""A checkpoint's folder on the branch. Every later release must read what this one writes."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from turnkeep.git.checkpoints import branch, forgotten
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import SessionFiles, SessionState

if TYPE_CHECKING:
    from turnkeep.git.checkpoints.redaction import Redactor

PROMPT_SEPARATOR = "\n\n---\n\n"
_PARENT = re.compile(rb'"parent": ?"(\w*)"')
_FILES = {
    "metadata": "metadata.json",
    "transcript": "full.jsonl",
    "prompt": "prompt.txt",
    "content_hash": "content_hash.txt",
}
# Token counts: the name in the checkpoint format (Entire's), then the name in a transcript.
_TOKENS = {
    "input_tokens": "input_tokens",
    "cache_creation_tokens": "cache_write_tokens",
    "cache_read_tokens": "cache_read_tokens",
    "output_tokens": "output_tokens",
    "api_call_count": "requests",
}


@dataclass
class Part:
    """One session's share of a checkpoint, not yet redacted."""

    state: SessionState
    transcript: bytes
    files: list[str]
    start: int
    """Lines of the transcript that earlier checkpoints cover."""
    agent_lines: dict[str, dict[str, int]] | None = None
    """By path: the lines that the commit `changed`, and how many of them are the `agent`'s."""


@dataclass
class StoredSession:
    """One session's folder on the branch."""

    metadata: dict[str, Any]
    transcript: bytes
    prompt: bytes
    content_hash: bytes

    @property
    def identity(self) -> tuple[object, ...]:
        """Includes the creation time, because the id of a deleted session can be reused."""
        return tuple(self.metadata.get(name) for name in ("app", "session_id", "created_at"))

    @property
    def intact(self) -> bool:
        return self.content_hash.strip() == _hash(self.transcript)


def read(
    repo: Repo, tip: str, checkpoint_id: str
) -> tuple[dict[str, Any], list[StoredSession]] | None:
    """A checkpoint's metadata and sessions, as the branch held them at `tip`."""
    folder = branch.folder_of(checkpoint_id)
    [found] = repo.objects([f"{tip}:{folder}/metadata.json"])
    if found is None:
        return None
    summary = _object(found, checkpoint_id)
    listed = summary.get("sessions")
    # Entire's first layout kept a single session in the checkpoint's own folder.
    places = [f"{folder}/{n}" for n in range(len(listed))] if isinstance(listed, list) else [folder]
    blobs = repo.objects([f"{tip}:{at}/{name}" for at in places for name in _FILES.values()])
    return summary, [
        StoredSession(
            _object(blobs[n] or b"{}", checkpoint_id), *(b or b"" for b in blobs[n + 1 : n + 4])
        )
        for n in range(0, len(blobs), len(_FILES))
    ]


def store(repo: Repo, checkpoint_id: str, branch_name: str | None, parts: Sequence[Part]) -> None:
    """Redact and write a checkpoint, or add to one. All of it is written, or nothing."""
    if not branch.is_id(checkpoint_id):
        raise GitError(f"{checkpoint_id!r:.60} is not a checkpoint id: 12 lowercase hex digits.")
    # Imported late for speed: prepare-commit-msg loads this module too, but never redacts.
    from turnkeep.git.checkpoints.redaction import Redactor

    layout, redactor = branch.layout_of(repo), Redactor(repo)
    copies = [(p.transcript, SessionFiles.of(repo, p.state.app, p.state.session_id)) for p in parts]
    # A secret in one session or approval may be repeated in another.
    for part, copy in zip(parts, copies, strict=True):
        redactor.learn(*copy)
        redactor.value(part.state.approvals)
    transcripts = [redactor.transcript(*copy) for copy in copies]
    with branch.writing(repo):
        if checkpoint_id in forgotten.ids(repo):
            return
        tip = repo.resolve(layout.ref)
        summary, sessions = (tip and read(repo, tip, checkpoint_id)) or ({}, [])
        summary.setdefault("branch", redactor.text(branch_name or ""))
        for part, transcript in zip(parts, transcripts, strict=True):
            metadata = {"checkpoint_id": checkpoint_id, "branch": summary["branch"]}
            _add(sessions, _stored(metadata | _metadata_of(part, redactor), transcript))
        files = files_of(checkpoint_id, summary, sessions)
        branch.commit(repo, layout, [tip] if tip else [], f"Checkpoint: {checkpoint_id}", files)


def _add(sessions: list[StoredSession], new: StoredSession) -> None:
    """Append a session, or merge it with its earlier version."""
    for index, old in enumerate(sessions):
        if old.identity == new.identity:
            sessions[index] = merge_versions(old, new)
            return
    sessions.append(new)


def files_of(
    checkpoint_id: str, summary: Mapping[str, Any], sessions: Sequence[StoredSession]
) -> dict[str, bytes]:
    folder, listed = branch.folder_of(checkpoint_id), []
    files: dict[str, bytes] = {}
    for number, each in enumerate(sessions):
        paths = {key: f"{folder}/{number}/{name}" for key, name in _FILES.items()}
        contents = _json(each.metadata), each.transcript, each.prompt, each.content_hash
        files.update(zip(paths.values(), contents, strict=True))
        listed.append({key: f"/{path}" for key, path in paths.items()})
    described = [each.metadata for each in sessions]
    usages = [each.get("token_usage") or {} for each in described]
    totals = {
        "checkpoint_id": checkpoint_id,
        "files_touched": sorted({p for each in described for p in each.get("files_touched") or []}),
        "token_usage": {name: sum(usage.get(name, 0) for usage in usages) for name in _TOKENS},
        "sessions": listed,
    }
    return files | {f"{folder}/metadata.json": _json({**summary, **totals})}


def _metadata_of(part: Part, redactor: "Redactor") -> dict[str, Any]:
    return {
        "session_id": redactor.name(part.state.session_id),
        "app": redactor.name(part.state.app),
        "agent": "turnkeep",
        "created_at": part.state.created_at,
        "files_touched": sorted(map(redactor.name, part.files)),
        "checkpoint_transcript_start": part.start,
        "approvals": redactor.approvals(part.state.approvals),
        "agent_lines": {redactor.name(path): n for path, n in (part.agent_lines or {}).items()},
    }


def continues(long: bytes, short: bytes) -> bool:
    """Whether a transcript starts with another, though one may have more of it redacted."""
    if long.startswith(short):
        return True
    ours, theirs = long.splitlines(), short.splitlines()
    return len(ours) >= len(theirs) and all(map(_same_entry, ours, theirs))


def _same_entry(one: bytes, other: bytes) -> bool:
    if one == other:
        return True
    # Each entry has the hash of the one before it, as that was before redaction.
    parents = _PARENT.findall(one)[:1], _PARENT.findall(other)[:1]
    redacted = any(mark in one + other for mark in (b"REDACTED", b'"attachments"'))
    return redacted and parents[0] == parents[1] != []


def merge_versions(old: StoredSession, new: StoredSession) -> StoredSession:
    """Merge two versions of a session. A late writer never shortens the transcript."""
    if continues(old.transcript, new.transcript) and not continues(new.transcript, old.transcript):
        old, new = new, old
    before, after = old.metadata, new.metadata
    start = "checkpoint_transcript_start"
    if not {"files_touched", start, "agent_lines"} <= before.keys() & after.keys():
        return new  # another program wrote it
    kept = {
        "files_touched": sorted({*before["files_touched"], *after["files_touched"]}),
        start: min(before[start], after[start]),
        "agent_lines": before["agent_lines"] | after["agent_lines"],
    }
    return _stored(after | kept, new.transcript)


def _stored(metadata: dict[str, Any], transcript: bytes) -> StoredSession:
    lines, start = transcript.splitlines(), metadata["checkpoint_transcript_start"]
    bodies = [body_of(line) for line in lines[start:]]
    usages = [body["usage"] for body in bodies if body.get("usage")]
    tokens = {name: sum(each.get(ours, 0) for each in usages) for name, ours in _TOKENS.items()}
    # Entire's `input_tokens` excludes cached input.
    tokens["input_tokens"] -= tokens["cache_creation_tokens"] + tokens["cache_read_tokens"]
    prompt = PROMPT_SEPARATOR.join(prompts_of(bodies, lines[:start])).encode(errors="replace")
    return StoredSession(metadata | {"token_usage": tokens}, transcript, prompt, _hash(transcript))


def prompts_of(bodies: Sequence[Mapping[str, Any]], earlier: Sequence[bytes]) -> list[str]:
    """The prompts behind a part of a transcript, which comes after the `earlier` lines."""
    prompts = [body["text"] for body in bodies if _is_prompt(body)]
    if bodies and _is_prompt(bodies[0]):
        return prompts
    # The work answers a prompt that an earlier checkpoint covers.
    found = next(filter(_is_prompt, map(body_of, reversed(earlier))), None)
    return [found["text"], *prompts] if found else prompts


def body_of(line: bytes) -> dict[str, Any]:
    """A transcript line's body, or {} if it is malformed: anyone who can push may have written it."""
    with suppress(ValueError, RecursionError, AttributeError):
        if isinstance(body := json.loads(line).get("body"), dict):
            return body
    return {}


def _is_prompt(body: Mapping[str, Any]) -> bool:
    from_user = body.get("kind") == "user" and isinstance(body.get("text"), str)
    return from_user and not body.get("synthetic")


def _object(data: bytes, checkpoint_id: str) -> dict[str, Any]:
    try:
        if isinstance(found := json.loads(data), dict):
            return found
    except (ValueError, RecursionError):
        pass
    raise GitError(
        f"The metadata of checkpoint {checkpoint_id} is damaged. "
        f"Look for a good version with: git log --all -- {branch.folder_of(checkpoint_id)}"
    )


def _hash(transcript: bytes) -> bytes:
    import hashlib

    return f"sha256:{hashlib.sha256(transcript).hexdigest()}".encode()


def _json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"
