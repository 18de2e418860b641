"""What a mistyped command or option may have meant."""

from collections.abc import Iterable
from difflib import get_close_matches

from turnkeep.cli.registry import by_name, group_of

# What other tools call them.
_SYNONYMS = {
    "list": "ps",
    "ls": "ps",
    "log": "tail",
    "logs": "tail",
    "rm": "delete",
    "stop": "cancel",
}


def no_command(name: str) -> str:
    return f"There is no command {name!r}.{_did_you_mean(_commands_like(name.lower()))}"


def no_option(words: Iterable[str], known: Iterable[str]) -> str:
    """The hint for the first of these words that is near an option."""
    options = [option.removeprefix("--") for option in known if option.startswith("--")]
    for word in words:
        if word.startswith("-") and (near := _near(word.lstrip("-").partition("=")[0], options)):
            return "." + _did_you_mean([f"--{near[0]}"])
    return ""


def _commands_like(name: str) -> list[str]:
    first, _, rest = name.partition(" ")
    if rest and (group := group_of(first)):
        return [f"{first} {word}" for word in _near(rest, [each.split()[1] for each in group])]
    if name in _SYNONYMS:
        return [_SYNONYMS[name]]
    if in_groups := [each for each in by_name() if each.endswith(f" {name}")]:
        return in_groups
    return _near(name, {*by_name(), *(each.split()[0] for each in by_name())})


def _near(word: str, known: Iterable[str]) -> list[str]:
    known = sorted(known)
    # Swapped letters make a short word look more like another one than like itself.
    swapped = [each for each in known if sorted(each) == sorted(word)]
    return swapped[:1] or get_close_matches(word, known, 1)


def _did_you_mean(names: list[str]) -> str:
    return f" Did you mean {' or '.join(names)}?" if names else ""
