"""Judges whether a name such as `DB_PASS` marks its value as a secret."""

import re
from enum import Enum
from functools import lru_cache

HINT = "pass|pwd|pw(?![a-z])|secret|token|key|cred|auth|salt|sig|psk|contrase|pat(?![a-z])|access.?code"
"""Every name that `strength` accepts contains this, in some case."""

_WORDS = re.compile(r"[A-Z]+(?![a-zñ])|[A-Z]?[a-zñ]+")
_ALWAYS = re.compile(
    r".*(?:password|passwd|passphrase|passcode|secret|contrase[nñ]a)|psk|masterauth"
    r"|(?:db|pg|my|ssh|smtp|ftp|key|store|root|user|admin|require|redis|mysql|bind)?(?:pass|pwd|pw)"
)
_PERHAPS = re.compile(
    r".*token|.*key|passwords|secrets|credentials?|creds|auth|salt|sig|signature|pat"
)
_CREDENTIAL = re.compile(
    r"(?:api|app|auth|access|account|admin|bearer|bot|client|database|db|deploy|encryption|license"
    r"|master|priv|private|refresh|secret|service|session|shared|signing|subscription)(?:key|token)$"
    r"|accesscode$"
)
_NO_CREDENTIAL = re.compile(
    r"\b(?:public|pub|publishable|primary|foreign|sort|partition|cache|idempotency|routing|hot|mon"
    r"|page|next|eos|bos|pad|unk|max|min|first|second|last|one|two|single|multi|low|high)"
    r" ?(?:key|token|pass)$|^(?:allow|has|is|use|require|show|enable|no) (?:empty )?(?:password|secret)"
)
# After the secret word, these make the value a fact about a secret.
_ABOUT = re.compile(
    r"(?:file|path|dir|url|uri|endpoint|host|port|name|id|arn|ref|type|kind|length|len|size|min|max"
    r"|count|limit|ttl|timeout|lifetime|expiry|expires|expiration|age|policy|field|label|prompt"
    r"|header|prefix|algorithm|encoder|hasher|validator|method|mode|provider|backend|enabled"
    r"|required|env|var|stdin|command|user|username|error|message|format|version|rate|usage|tag)s?"
)
_STILL_SECRET = re.compile(r"prod|production|dev|staging|test|old|new|value|base|b|hex|key|string")

# The rest describe values that are no secret, whatever their name.
_REFERENCE = re.compile(
    r"\$\{.*|\$\(.*|\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$\d|\{\{.*|\{[\w.]*\}|%\(\w+\)s|%s|%\w+%|<[\w -]+>"
    r"|![A-Z][a-z]\w+ .*|[*.…•]+|[{\[(]|\[\]|REDACTED|(?i:none|null|nil|true|false|undefined)"
)
_TYPE = re.compile(
    r"(?:str|string|String|bytes|int|bool|boolean|number|any|Any|SecretStr|await|new|lambda|yes|no"
    r"|required|optional|Optional|[Tt]he|[Aa]n?(?= )|[Yy]our|[Ii]f|not)(?![^\s,;)\[|=.])"
)
_CALL = re.compile(r"""[A-Za-z_][\w.:]*+[(\[](?:["']|$|[\w., *=-]*[)\](,"'])""")
_ATTRIBUTE = re.compile(
    r"(?:self|this|cls|args|opts|options|config|cfg|conf|settings|process|os|env|var|request|req"
    rf"|user|params)\.[\w.]+|[A-Za-z_]+\.[A-Za-z_.]*(?i:{HINT})[A-Za-z_]*"
)
_IDENTIFIER = re.compile(r"[A-Za-z_.]+")
_SYMBOL = re.compile(
    r"[A-Za-z]*+[_.][A-Za-z_.]*+|(?=[A-Z])\w{0,40}(?:Token|Key|Cred|Auth)[a-zA-Z]*+[):]*+"
)
_PROSE = re.compile(r"[A-Z][a-z]+ (?:[\w,]+ ){0,5}(?:for|of|to|the|a|which|that|used) ")
_PLACE = re.compile(
    r"(?:~|\.\.?)?(?:/[a-z_.-][a-z0-9_.-]*+){2,}|https?://[^@?]*"
    r"|[a-z0-9_./-]+\.(?:com|org|net|io|pem|key|crt|pub|json|ya?ml|csv|txt)"
)
_MIXED = re.compile(r"[A-Za-z]\d+[A-Za-z]|[a-z][A-Z]+[a-z]{0,2}[A-Z]")


class Strength(Enum):
    NONE = 0
    WEAK = 1
    """The value is a secret if it looks like one."""
    LIKELY = 2
    """The value is a secret unless it is short, a phrase or a path."""
    STRONG = 3


@lru_cache(4096)
def strength(name: str) -> Strength:
    words = [word.lower() for word in _WORDS.findall(name[-80:])]
    if _NO_CREDENTIAL.search(" ".join(words)):
        return Strength.NONE
    # From the end: in `DB_PASSWORD_OLD` the secret word still counts as the last.
    last = True
    while words and not _ABOUT.fullmatch(word := words[-1]):
        if _ALWAYS.fullmatch(word) or _CREDENTIAL.search("".join(words[-2:])):
            return Strength.STRONG if last else Strength.WEAK
        if _PERHAPS.fullmatch(word):
            variable = name.isupper() and name != "KEY" and word.endswith(("key", "token"))
            if last and variable:
                return Strength.STRONG
            vague = word in ("auth", "sig", "signature", "pat", "key") and len(words) == 1
            return Strength.LIKELY if last and not vague else Strength.WEAK
        last = last and bool(_STILL_SECRET.fullmatch(word))
        words.pop()
    return Strength.NONE


def is_secret(name: str, value: str) -> bool:
    """Whether `value`, which is data and not code, is a secret under this name."""
    if not value or (found := strength(name)) is Strength.NONE or is_reference(value):
        return False
    if name in ("PWD", "OLDPWD"):
        return not value.startswith("/")
    if found is Strength.STRONG:
        return not (name.lower().endswith("key") and _PLACE.fullmatch(value))
    if len(value) < 8 or " " in value or _PLACE.fullmatch(value) or _SYMBOL.fullmatch(value):
        return False
    if name.lower() in ("key", "sig", "signature", "pat"):
        return len(value) >= 16 and len(_MIXED.findall(value[:200])) >= 3
    return found is Strength.LIKELY or (
        any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    )


def is_reference(value: str) -> bool:
    """Whether a value only says where the secret is, or that there is none."""
    return bool(_REFERENCE.fullmatch(value))


def is_code(before: str, name: str, value: str, after: str) -> bool:
    """Whether an unquoted value is a type, an expression or prose, given the text around it."""
    value = value[:200]
    if name.startswith(("self.", "this.")) or before.endswith(":param ") or _PROSE.match(value):
        return True
    if _TYPE.match(value) or _CALL.match(value + after) or _ATTRIBUTE.fullmatch(value):
        return True
    if value.startswith(f"{name} or "):
        return True
    if name.isupper() or not _IDENTIFIER.fullmatch(value):
        return False
    in_call = after in (",", ")") and ("(" in before or before.endswith("  "))
    return in_call or value == name.rpartition(".")[2]
