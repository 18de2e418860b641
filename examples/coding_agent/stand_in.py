"""Stands in for a model when there is no API key. It picks a fixed plan by a message's words."""

import re

from pydantic_ai.messages import ModelMessage, ToolReturnPart, UserPromptPart

from turnkeep.testing import ScriptedModel, call
from turnkeep.testing.scripted import Answer, Call

SCRIPT, TESTS = "hello_turnkeep.sh", "test_hello_turnkeep.sh"
FIXED = """\
# Greets whoever is named, if anyone is.
echo "Hello${1:+, $1}"
"""
CHECKS = f"""\
for n in $(seq 30); do
  [ "$(sh {SCRIPT})" = Hello ] || {{ echo "greets_$n FAILED"; exit 1; }}
  echo "greets_$n PASSED"
done
got=$(sh {SCRIPT} Ada)
if [ "$got" != "Hello, Ada" ]; then
  echo "greets_by_name FAILED: expected 'Hello, Ada', got '$got'"
  exit 1
fi
echo "31 passed"
"""
MENU = """\
I am a **scripted stand-in** for a model, so I know only a few requests:

1. `add a script` writes a script that says hello, and runs it.
2. `test it` writes tests for it. One of them fails.
3. `fix it` changes the script, and runs the tests again.
4. `read PATH` and `run COMMAND` do as they say.

For a real model, start the worker with `TURNKEEP_MODEL` set."""


def plan_for(request: str) -> tuple[list[Call], str]:
    """The calls to make, and what to say if they all succeed."""
    verb, _, rest = request.strip().partition(" ")
    words = set(re.findall(r"\w+", request.lower()))
    run_tests = call("shell", command=f"sh {TESTS}")
    if verb.lower() == "read" and rest:
        return [call("read", path=rest)], "That is what it holds."
    if verb.lower() == "run" and rest and not rest.endswith((" tests", " test")):
        return [call("shell", command=rest)], "The command succeeded."
    if "fix" in words:
        fix = [call("read", path=SCRIPT), call("write", path=SCRIPT, text=FIXED), run_tests]
        return fix, f"The tests pass. Try it:\n\n```sh\nsh {SCRIPT} Ada\n```"
    if words & {"test", "tests"}:
        return [call("write", path=TESTS, text=CHECKS), run_tests], "The tests pass."
    if words & {"add", "script"}:
        write = call("write", path=SCRIPT, text="echo Hello\n")
        add = [call("read", path="."), write, call("shell", command=f"sh {SCRIPT}")]
        return add, f"I added `{SCRIPT}`, and it runs. Next, try **test it**."
    return [], MENU


def respond(messages: list[ModelMessage]) -> Answer:
    request, results = "", list[ToolReturnPart]()
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, UserPromptPart):
            request, results = str(part.content), []
        elif isinstance(part, ToolReturnPart):
            results.append(part)
    calls, ending = plan_for(request)
    if results and results[-1].outcome == "denied":
        return "Understood. I have stopped there."
    if results and results[-1].outcome != "success":
        if "greets_by_name FAILED" in str(results[-1].content):
            return f"**One test fails:** `{SCRIPT}` ignores the name it is given. Try **fix it**."
        return "That failed, so I have stopped. Say **help** to see what I can do."
    return calls[len(results)] if len(results) < len(calls) else ending


coder = ScriptedModel.using(respond, name="stand-in", delay=0.02)
summariser = ScriptedModel.using(lambda _: f"The user and I worked on {SCRIPT} and its tests.")
todo_keeper = ScriptedModel.using(lambda _: "No change.")
