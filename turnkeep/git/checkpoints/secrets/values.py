"""Finds secrets by where they stand: after a name, in a URL, or on a command line.

Each repeat is bounded or consumes what it reads, so the time is linear in the text's length.
"""

import re
from collections.abc import Iterator

from turnkeep.git.checkpoints.secrets import names

Span = tuple[int, int]

_NAME_END = re.compile(rf"(?:{names.HINT})[\w.-]{{0,40}}+", re.IGNORECASE)
_NAME_REVERSED = re.compile(r"[\w.-]*")
# What follows a name, by kind. pair: `name: PASSWORD, value: x`. typed: `password: str = "x"`.
# assign: `password=x`. argument: `setPassword("x")`. element: XML. space: `--password x`.
_SEPARATOR = re.compile(
    r"""(?P<pair>(?:\s{0,4}["'])?,?[ \t\r]{0,8}(?:\n[\s\d:+>|→-]{0,60}+|\s)?
            ["']?[Vv]alue\s?["']?\s?[:=][ \t]{0,8}
          | \ {0,4}"\ \{[^{}]{0,400}?\bdefault\ {0,20}=\ {0,8}(?="))
      | (?P<typed>:\ ?[A-Za-z][\w\[\]|\ ]{1,30}=\ {0,8}(?=["']))
      | (?P<assign>(?:\ {0,4}["'])?\]?[ \t]{0,80}+(?:={1,3}>?|!==?|[:?]=|:(?!:))[ \t]{0,80}+)
      | (?P<argument>(?:\ ?["'],\ {0,8}|\()(?=["']))
      | (?P<element>(?:</key>[\s\d:+|→-]{0,60}+<string)?>(?=[^<\n]{1,300}+</))
      | (?P<space>[ \t]{1,80}+)""",
    re.VERBOSE,
)
# What `cat -n`, grep, a diff, a comment or a list puts before a line's first word.
_MARGIN = r"(?:[\w./-]{1,80}:(?=\S|\s{2}))?[\s\d:+<>|→#;-]*+"
_STARTS_LINE = re.compile(_MARGIN + r"(?:export |set |ENV |ARG )?")
_INDENT = re.compile(r"(?: *\d+[\t:→|])?[+-]? *")
_DIRECTIVE = re.compile(r"requirepass|masterauth|rootpw|bindpw|auth_pass|\w+\.[\w.]+")
_DECLARATIONS = "ENV ", " set ", "setenv ", "SetEnv ", "gi_param "
_ONE_WORD = re.compile(r"(?=[^\s\d]*+\d)[^\s(\[]{6,}+ *+$", re.MULTILINE)
_QUOTED = re.compile(
    r'''[bfru]?(?:"""(.*?)(?:"""|\Z)|\'\'\'(.*?)(?:\'\'\'|\Z)|"((?:[^"\\\n]|\\.)*+)'''
    r"""|'((?:[^'\\\n]|\\.|'')*+)|`([^`\n]*+))""",
    re.DOTALL,
)
_CHARACTER = r"""(?:[^\s\\%s]|\\(?![\\]{0,8}[nrt"']))"""
_WORD = re.compile(_CHARACTER % "" + "++")
_URL_PARAMETER = re.compile(_CHARACTER % "&\"'<>" + "++")
_CONNECTION_FIELD = re.compile(
    r"\{[^}\n]{1,200}\}(?=;)|(?:" + _CHARACTER % ';"' + r"| (?=\w++;))++"
)
_REST_OF_LINE = re.compile(rf"(?:{_CHARACTER % ''}| (?![ #]|; |\w{{1,60}}=))++")
# What may stand between the separator and the value: an anchor, a list, a wrapper, a line break.
_LEAD_IN = re.compile(
    r"""&\w{1,40}\ (?=\S) | \[\ {0,4}(?=["']) | \{\ ?"value":\ ?(?=")
      | \\\r?\n(?:\ *+\d++\t|[+-])?[ \t]*+ | \r?\n(?:\ *+\d++\t|[+-])?\ ++(?="[^"\n]++"(?!:))
      | (?<=[: ])\r?\n(?:\ *+\d++\t|[+-])?\ ++(?=[^\s:()\[\]{}"'\\]++[ \r]{0,8}(?:\n|\Z))""",
    re.VERBOSE,
)
_ELEMENT = re.compile(r"[^<\n]++")
_DEFAULT = re.compile(r"\$\{\w+:[-=]?([^}$]+)\}")
_CLOSERS = "\"'`,;)}"
_PEEK = 300

_ARGUMENT = r"""("[^"\n]{1,200}"|'[^'\n]{1,200}'|[^\s"'`\\-][^\s"'`\\]*+)"""
# URLs, headers, commands and statements in which a secret has a fixed place: the first group.
_FORMS = [
    re.compile(form)
    for form in (
        r"""://[^\s:/"'<>]{0,100}+:(?!\d{1,5}[/?#,])((?:(?!://)[^\s"<>]){1,300})@(?=[\w\[$/{])""",
        r"""://([\w-]{20,200}+)@""",
        r""":(?<=\w:)([^\s:"']{1,100})@(?:tcp|unix)\(""",
        r"""(?i:authorization)[ "'\]]{0,4}[:=,][ "']{0,4}[A-Za-z-]{3,12} ([\w.~+/=:-]{6,}+)""",
        r"""Bearer (?=[\w.~+/-]{0,60}\d)([\w.~+/=-]{8,}+)""",
        r"""(?i:cookie): (\w{1,60}=[^\n"'\\]++)""",
        r"""curl\b[^\n|;]{0,200}? (?:-u ?|--user[ =])["']?[^\s:]{0,100}+:([^\s"'`\\]++)""",
        rf"""(?:mysql|mariadb)[\w-]{{0,8}}+(?= )[^\n|;]{{0,200}}? -p{_ARGUMENT}""",
        (
            rf"""(?:sshpass|(?:docker|podman|az) login|mongo\w{{0,8}}+)(?= )"""
            rf"""[^\n|;]{{0,200}}? -p {_ARGUMENT}"""
        ),
        rf"""redis-cli\b[^\n|;]{{0,200}}? -a {_ARGUMENT}""",
        rf"""ldap[a-z]{{1,8}}+(?= )[^\n|;]{{0,200}}? -w {_ARGUMENT}""",
        r"""(?:oracle:\w{1,8}:|sqlplus )\w{1,60}+/([^\s@]{1,100}+)@""",
        r"""(?i:password) is:? ["'`]?(?=[^\s\d]{0,60}+\d)([^\s"'`\\]{6,}+)""",
        # A line of .pgpass. Its port tells it from a line that grep or a compiler prints.
        r""":(?:[56]43\d|\*):[\w*.-]{1,63}+:[\w*.@-]{1,63}+:((?:[^\s"\\]|\\[:\\](?![\\nr"]))++)""",
        r"""echo [ "']{0,8}[\w.-]{1,60}+:([^\s"'\\]{1,200}+)[ "']{0,8}\| ?(?:sudo )?chpasswd""",
        r"""[Aa]uth ?=? ?\( {0,4}["'][^"'\n]{0,100}+["'], {0,5}["']([^\s"'\\]{1,200}+)""",
        r"""stats auth [^\s:]{1,100}+:([^\s"'\\]++)""",
        r"""(?i:identified by) ('[^'\n]{1,200}')""",
        r"""login \S{1,100}+\s[\s\d+]{0,20}password (\S++)(?! [a-z])""",
        r"""["']([^\s"']{4,100}+)["'] ?[!=]==? ?[\w.]{0,40}(?i:password|secret|token)\b""",
    )
]


def spans(text: str) -> Iterator[Span]:
    yield from _named(text)
    for form in _FORMS:
        for match in form.finditer(text):
            start, end = match.span(1)
            if text[start] in "\"'" and text[start] == text[end - 1]:
                start, end = start + 1, end - 1
            if start < end and not names.is_reference(text[start:end]):
                yield start, end


def _named(text: str) -> Iterator[Span]:
    at = 0
    while hint := _NAME_END.search(text, at):
        at = hint.end()
        if not (separator := _SEPARATOR.match(text, at)):
            continue
        before = text[max(hint.start() - 120, 0) : hint.start()].rpartition("\n")[2]
        head = _NAME_REVERSED.match(before[::-1])
        cut = len(before) - (head.end() if head else 0)
        name, before = before[cut:] + hint[0], before[:cut]
        if names.strength(name.lstrip("-")) is names.Strength.NONE:
            continue
        # A glance decides. Only a secret is read to its end, and the search goes on from there.
        limit = separator.end() + _PEEK
        if found := _value(text, name, before, separator, limit):
            if found[1] >= limit - 8:
                found = _value(text, name, before, separator, len(text)) or found
            yield found
            at = found[1]


def _value(text: str, name: str, before: str, separator: re.Match[str], limit: int) -> Span | None:
    """The secret after a name, if there is one. `before` is the name's line, up to the name."""
    kind, at = separator.lastgroup, separator.end()
    flag, name = name.startswith("-"), name.lstrip("-")
    starts_line = bool(_STARTS_LINE.fullmatch(before))
    if name == "PASS" and separator[0] != "=":  # a test's result
        return None
    if kind == "assign" and (lead_in := _LEAD_IN.match(text, at, limit)):
        at = lead_in.end()
        if (
            "\n" in lead_in[0]
            and separator[0].strip() == ":"
            and not starts_line
            and text[at] != '"'
        ):
            return None  # the body of `if password:`
    quoted = _QUOTED.match(text, at, limit) if kind != "element" else None
    if kind == "argument":
        setter = separator[0] == "(" and name.rpartition(".")[2].startswith(("set", "with"))
        if not (setter or flag or name.isupper() or before.endswith(('put("', "put('"))):
            return None
    if kind == "space":
        statement = quoted and (starts_line or name == "PASSWORD" or before.endswith("with "))
        option = flag and text[at : at + 1] != "-" and not (starts_line and name.isupper())
        declared = before.endswith(_DECLARATIONS) or (starts_line and _DIRECTIVE.fullmatch(name))
        declared = declared or (starts_line and _ONE_WORD.match(text, at, limit))
        if not (statement or option or declared):
            return None
    if quoted:
        # In `input("Password: ")` the quote closes a string.
        if before.count(text[at]) % 2 and text[at] not in separator[0] and _closes(text, at):
            return None
        start, end = _stripped(text, *quoted.span(quoted.lastindex or 0))
    else:
        spaced = separator[0] != "="
        pattern = _unquoted(name, before, separator, starts_line=starts_line)
        if not (bare := pattern.match(text, at, limit)):
            return None
        if text.startswith("# ", at) or separator[0].strip() in ("==", "!=", "===", "!=="):
            return None
        if bare[0].rstrip() in ("|", "|-", "|+", ">", ">-", ">+"):
            block = _block(text, separator.start(), bare.end())
            return block if block and names.is_secret(name, text[slice(*block)][:_PEEK]) else None
        value = bare[0].rstrip()
        value = value if starts_line and name.isupper() and not spaced else value.rstrip(_CLOSERS)
        start, end = at, at + len(value)
        plain_data = (name.isupper() or flag) and not spaced and "(" not in before[-1:]
        if not plain_data and names.is_code(before, name, value, text[end : end + 1]):
            return None
    if default := _DEFAULT.match(text, start, end + 1):
        start, end = default.span(1)
    return (start, end) if names.is_secret(name, text[start:end]) else None


def _unquoted(
    name: str, before: str, separator: re.Match[str], *, starts_line: bool
) -> re.Pattern[str]:
    """The pattern that says where a value with no quotes ends."""
    kind = separator.lastgroup
    if before.endswith(("?", "&")) or (before.endswith("#") and "://" in before):
        return _URL_PARAMETER
    if kind == "element":
        return _ELEMENT
    if not starts_line and before.endswith(";" if name.isupper() else (";", "; ")):
        return _CONNECTION_FIELD
    is_shell_variable = name.isupper() and separator[0] == "="
    if kind == "pair" or (starts_line and kind == "assign" and not is_shell_variable):
        return _REST_OF_LINE
    return _WORD


def _closes(text: str, quote: int) -> bool:
    return text[quote + 1 : quote + 2] in ("", ")", ",", " ", "\n", ";")


def _stripped(text: str, start: int, end: int) -> Span:
    value = text[start:end]
    return end - len(value.lstrip()), start + len(value.rstrip())


def _block(text: str, name_end: int, at: int) -> Span | None:
    """A YAML block: the lines after `at` that are indented further than the name's."""

    def indent(line_start: int) -> int:
        found = _INDENT.match(text, line_start)
        return len(found[0]) if found else 0

    if (line_end := text.find("\n", at, at + 4)) < 0:
        return None
    depth = indent(text.rfind("\n", 0, name_end) + 1)
    start = end = line_end + 1 + indent(line_end + 1)
    while line_end < len(text) and indent(line_end + 1) > depth:
        following = text.find("\n", line_end + 1)
        end = line_end = len(text) if following < 0 else following
    return _stripped(text, start, end) if start < end else None
