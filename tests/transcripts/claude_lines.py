"""Writes the lines of a Claude Code session, in the shape that Claude Code 2 gives them."""


def text(said):
    return {"type": "text", "text": said}


def use(call_id, n=1):
    return {"type": "tool_use", "id": call_id, "name": "find", "input": {"n": n}}


class Lines(list):
    """Each line follows the one before, unless it is given `after`. Each method gives its uuid."""

    last = None

    def add(self, kind, after=..., **fields):
        parent, self.last = self.last if after is ... else after, f"u{len(self)}"
        shared = {"isSidechain": False, "userType": "external", "cwd": "/shop", "sessionId": "s"}
        self.append({"parentUuid": parent, **shared, "type": kind, "uuid": self.last, **fields})
        return self.last

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def reply(self, reply_id, block, **fields):
        message = {"id": reply_id, "type": "message", "role": "assistant", "content": [block]}
        message |= {"model": "claude", "stop_reason": None, "usage": {"output_tokens": 3}}
        if block["type"] == "tool_use":
            fields["wireToolInputs"] = {block["id"]: {"n": str(block["input"]["n"])}}
        return self.add("assistant", message=message, requestId=f"req_{reply_id}", **fields)

    def result(self, call_id, said, is_error=False, **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": said}
        return self.user([block | {"is_error": is_error}], toolUseResult={"stdout": "x"}, **fields)

    def compact(self, summary, **metadata):
        self.add(
            "system",
            after=None,
            subtype="compact_boundary",
            content="Conversation compacted",
            logicalParentUuid=self.last,
            compactMetadata={"trigger": "auto", **metadata},
        )
        return self.user(summary, isCompactSummary=True, isVisibleInTranscriptOnly=True)


def session():
    lines = Lines([{"type": "summary", "summary": "Orders", "leafUuid": "u9"}])
    lines.append({"type": "file-history-snapshot", "messageId": "u2", "snapshot": {}})
    lines.user("Où est ma commande? 📦", thinkingMetadata={"level": "high"}, todos=[])
    lines.reply("m1", {"type": "thinking", "thinking": "Two orders.", "signature": "sig"})
    lines.reply("m1", text("Looking."))
    first, second = lines.reply("m1", use("a", 1)), lines.reply("m1", use("b", 2))
    lines.add("progress", data={"type": "hook_progress", "message": "running"})
    lines.result("b", [text("lost")], after=second)
    lines.result("a", "shipped", after=first)
    lines.reply("m2", text("One is lost."))
    lines.add("system", subtype="turn_duration", durationMs=5)
    return lines
