"""Every command, in the order that `--help` lists them.

A command is a module under `turnkeep.cli`, imported only when it is chosen, that has

    def configure(parser: ArgumentParser) -> None
    async def run(args: Namespace, terminal: Terminal) -> Exit

and may have `def prepare(args: Namespace) -> None`, which is called before the event loop starts.
"""

COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "Run agents": {
        "demo": ("commands.demo", "Watch a turn outlive its worker; needs no API key"),
        "init": ("commands.init", "Write a small app and its test, to start from"),
        "dev": ("commands.dev", "Run the embedded servers, a worker and the web page"),
        "worker": ("commands.worker", "Run a worker"),
        "replay": ("commands.replay", "Play a recorded conversation through the engine"),
    },
    "Talk": {
        "send": ("commands.send", "Send a message and stream the reply"),
        "chat": ("commands.chat", "Hold a conversation, deciding asks and debugging inline"),
        "notify": ("commands.notify", "Give an event to a session's flows"),
    },
    "Schedule": {
        "schedule put": ("commands.schedule_put", "Send a message at the times of a cron line"),
        "schedule list": ("commands.schedule_list", "List the schedules, with their next times"),
        "schedule delete": ("commands.schedule_delete", "End a schedule"),
    },
    "Read": {
        "sessions": ("commands.sessions", "List sessions, the most recently used first"),
        "ps": ("commands.ps", "List turns, the newest first"),
        "search": ("commands.search", "List the turns whose message or answer holds some text"),
        "show": ("commands.show", "Show a session, a turn with its steps, or an ask in full"),
        "tail": ("commands.tail", "Follow a turn, or a session's latest, until it ends"),
        "export": ("commands.export", "Print a session, or what the model sees of it"),
        "state": ("commands.state", "Print the state that a session's tools have kept"),
    },
    "Decide": {
        "inbox": ("commands.inbox", "List what waits for a person, the oldest first"),
        "approve": ("commands.approve", "Let a tool call run, as asked or edited"),
        "deny": ("commands.deny", "Refuse a tool call"),
        "resolve": ("commands.resolve", "Say what became of a call that was cut off"),
        "answer": ("commands.answer", "Answer a question, or answer in a gated tool's place"),
        "audit": ("commands.audit", "List or export who decided what"),
    },
    "Spend": {
        "usage": ("commands.usage", "Sum tokens and cost by tenant, agent, model, day or label"),
        "budget set": ("commands.budget_set", "Limit what a tenant may spend"),
        "budget list": ("commands.budget_list", "List the budgets, with what each has spent"),
        "budget delete": ("commands.budget_delete", "Lift a tenant's budget"),
    },
    "Serve HTTP": {
        "serve": ("commands.serve", "Run the HTTP API and the web page"),
        "token create": ("commands.token_create", "Make a token, and print it once"),
        "token list": ("commands.token_list", "List the tokens, without their secrets"),
        "token revoke": ("commands.token_revoke", "End a token, or all of a name's"),
    },
    "Control": {
        "cancel": ("commands.cancel", "Stop a turn, keeping what it did"),
        "retry": ("commands.retry", "Go on from where a failed or cancelled turn stopped"),
        "pause": ("commands.pause", "Stop a turn at a breakpoint before its next step"),
        "resume": ("commands.resume", "Go on from a breakpoint"),
        "checkpoints": ("commands.checkpoints", "List a session's checkpoints, the oldest first"),
        "fork": ("commands.fork", "Copy a session, up to a checkpoint, to a new one"),
    },
    "Long sessions": {
        "compact": ("commands.compact", "Summarise the older part of a session for the model"),
        "todos": ("commands.todos", "Print a session's todo list"),
    },
    "Link commits to sessions": {
        "git enable": ("commands.git_enable", "Install the hooks in this repository"),
        "git disable": ("commands.git_disable", "Remove the hooks, keeping all checkpoints"),
        "git status": ("commands.git_status", "Show what the next commit would link, and why"),
        "git link": ("commands.git_link", "Link a commit to a session, without rewriting it"),
        "git explain": ("commands.git_explain", "Show the sessions behind a commit or a line"),
        "git rewind": ("commands.git_rewind", "Take files and conversation back to a snapshot"),
        "git resume": ("commands.git_resume", "Load a commit's session from git"),
        "git forget": ("commands.git_forget", "Remove a checkpoint from this clone for good"),
        "git doctor": ("commands.git_doctor", "Check the hooks, and finish what they left undone"),
    },
    "Operate": {
        "doctor": ("commands.doctor", "Check the servers, the workers and the open turns"),
        "check": ("commands.check", "List the open turns that deploying this code would affect"),
        "import": ("commands.importing", "Start a session from a saved conversation"),
        "delete": ("commands.delete", "Remove a session for good"),
        "reseal": ("commands.reseal", "Encrypt stored sessions with the first key"),
    },
    "Get help": {
        "help": ("commands.help", "List the commands, or one command's options"),
        "completion": ("commands.completion", "Print the Tab completion for bash, zsh or fish"),
    },
}
"""Heading, then name, then (module, summary). A name of two words is one of a group."""


def by_name() -> dict[str, tuple[str, str]]:
    return {name: entry for group in COMMANDS.values() for name, entry in group.items()}


def group_of(word: str) -> dict[str, tuple[str, str]]:
    return {name: entry for name, entry in by_name().items() if name.startswith(f"{word} ")}
