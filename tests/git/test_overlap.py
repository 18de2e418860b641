"""Whether a commit holds an agent's lines."""

import pytest

from turnkeep.git.lines import Edit

BASE = "def f():\n    x = 1\n    return x\n\n\ndef g():\n    return 7\n"
CALL = "result = call('one', two, three)\n"
WRAPPED = 'result = call(\n    "one",\n    two,\n    three,\n)\n'
TWO = BASE.replace("x = 1", "x = 2")
SHORTER = BASE.replace("    x = 1\n", "")

CASES = {
    "the same": (BASE, TWO, TWO, True),
    "with the person's lines": (BASE, TWO, TWO + "mine = 1\n", True),
    "another line": (BASE, TWO, BASE + "mine = 1\n", False),
    "the same line, changed another way": (BASE, TWO, BASE.replace("x = 1", "x = 21"), False),
    "a changed line, deleted": (BASE, TWO, SHORTER, False),
    "a deletion": (BASE, SHORTER, SHORTER + "mine = 1\n", True),
    "only the deletion is staged": (BASE, SHORTER + CALL, SHORTER, True),
    "only the import is staged": (BASE, "import os\n" + TWO, "import os\n" + BASE, True),
    "only an import": (BASE, "import os\n" + BASE, "import os\n" + BASE + CALL, True),
    "common lines": (
        BASE,
        BASE + "\nimport os\nagent()\nelse:\n    return None\n}\n",
        BASE + "\nimport os\nmine()\nelse:\n    return None\n}\n",
        False,
    ),
    "a blank line": (BASE, BASE + "\n", BASE + "\n", True),
    "a blank line of the person's": (BASE, BASE + "\n", BASE + "\nmine = 1\n", False),
    "indentation": (BASE, BASE.replace("    ", "\t"), BASE.replace("    ", "\t") + CALL, True),
    "a formatter splits it": (BASE, BASE + CALL, BASE + WRAPPED, True),
    "a formatter joins it": (BASE, BASE + WRAPPED, BASE + CALL, True),
    "a formatter alone": (BASE, TWO, BASE.replace(" = ", "="), False),
    "CRLF": (BASE, TWO, TWO.replace("\n", "\r\n"), True),
    "CRLF alone": (BASE, SHORTER + CALL, BASE.replace("\n", "\r\n"), False),
    "not ASCII": (BASE, BASE + "你好\n", BASE + "你好\n再见\n", True),
    "a mode alone": (BASE, TWO, BASE, False),
    "a deleted file": (BASE, None, None, True),
    "a deleted file, put back": (BASE, None, SHORTER, False),
    "the person deletes the file": (BASE, SHORTER, None, False),
    "an empty file": (None, "", "", True),
    "an empty file, filled": (None, "", CALL, False),
    "a new file, formatted": (None, CALL, WRAPPED, True),
    "another new file": (None, BASE, "x = 1\na = 2\nb = 3\nc = 4\n", False),
    "binary": ("\0a\n", "\0a\nb\n", "\0a\nb\n", True),
    "another binary": ("\0a\n", "\0a\nb\n", "\0a\nb\nc\n", False),
}


@pytest.mark.parametrize("case", CASES)
def test_a_commit_holds_the_agents_lines(case):
    *texts, expected = CASES[case]
    before, agents, committed = (None if text is None else text.encode() for text in texts)
    assert Edit(before, committed).holds(Edit(before, agents)) == expected


def test_formatted_lines_count_as_the_agents():
    before, agents, committed = (
        text.encode() for text in (BASE, BASE + CALL, BASE + WRAPPED + "mine = 1\n")
    )
    assert Edit(before, committed).shared(Edit(before, agents)) == 5
