"""The secret scanner's rules, as plain patterns.

Importing detect-secrets is too slow for a hook, so its patterns are cached in a file under the
repository's turnkeep folder until the scanner or turnkeep changes.
"""

import json
import re
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import write_atomically

# The detectors of token formats. The others look for names, URLs, keys and JWTs with patterns that
# take quadratic time or worse, so `secrets` has its own rules for those.
_DETECTORS = {
    "artifactory": "ArtifactoryDetector",
    "aws": "AWSKeyDetector",
    "azure_storage_key": "AzureStorageKeyDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "mailchimp": "MailchimpDetector",
    "npm": "NpmDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
    "twilio": "TwilioKeyDetector",
}


def version() -> str:
    """Changes whenever the same text might be redacted differently."""
    spec = find_spec("detect_secrets")
    if not (spec and spec.origin):
        raise GitError("The secret scanner is missing. Run: pip install bc-detect-secrets")
    here = Path(__file__)
    ours = here, here.with_name("redaction.py"), *sorted(here.with_name("secrets").glob("*.py"))
    sources = Path(spec.origin), *ours
    return " ".join(str(path.stat().st_mtime_ns) for path in sources)


def rules(repo: Repo) -> list[re.Pattern[str]]:
    path, current = repo.home / "scanner.json", version()
    with suppress(OSError, ValueError, LookupError, TypeError, re.error):
        cached = json.loads(path.read_bytes())
        if cached["version"] == current and cached["rules"]:
            return [re.compile(text, flags) for text, flags in cached["rules"]]
    found = token_formats()
    plain = [(pattern.pattern, pattern.flags) for pattern in found]
    with suppress(OSError):
        write_atomically(path, json.dumps({"version": current, "rules": plain}).encode())
    return found


def token_formats() -> list[re.Pattern[str]]:
    try:
        return [
            pattern
            for module, name in _DETECTORS.items()
            for pattern in getattr(
                import_module(f"detect_secrets.plugins.{module}"), name
            )().denylist
        ]
    except Exception as error:
        raise GitError(
            f"The secret scanner's rules cannot be read ({error!r:.200}). "
            "Run: pip install --force-reinstall bc-detect-secrets"
        ) from None
