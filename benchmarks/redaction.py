"""Redaction's misses and false hits, on generated configuration files and on recorded transcripts.

Each generated file has made-up secrets among innocent look-alikes. It is redacted as a tool's
result would be: plain, numbered, as a diff, or inside JSON.
Run: python benchmarks/redaction.py [--seed N] [--transcripts FOLDER] [--held-out] [--show]
"""

import argparse
import base64
import json
import random
import re
import string
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from turnkeep.git.checkpoints.redaction import Redactor
from turnkeep.git.repo import Repo

FILES_PER_FORMAT = 200
LINES_OF_EACH_KIND = 3

# In a form, NAME, name, n.ame, n-ame and nAme are spellings of a name, and § is its value.
FORMS = {
    "env": [
        "NAME=§",
        'NAME="§"',
        "export NAME='§'",
        "NAME = §",
        "name=§",
        "NAME=§ # staging",
        "declare -x NAME='§'",
        "setenv NAME §",
        "$env:NAME = '§'",
        "# NAME=§",
    ],
    "YAML": [
        "NAME: §",
        "  name: §",
        '  nAme: "§"',
        "  - NAME=§",
        "- name: NAME\n  value: §",
        "  name: &shared §",
        "db: {host: db, name: §}",
        "name: >-\n  §",
        "  'name': '§'",
    ],
    "properties": [
        "n.ame=§",
        "app.n.ame = §",
        "spring.n-ame: §",
        "n.ame §",
        "n.ame:§",
        "n.ame=\\\n    §",
        "systemProp.nAme=§",
    ],
    "URLs": [
        "https://example.com/v1?name=§&page=2",
        "jdbc:mysql://db/app?ssl=true&nAme=§",
        "https://example.com/cb#name=§&state=1",
        "jdbc:sqlserver://db;nAme=§;encrypt=true",
    ],
    "command lines": [
        "run --n-ame=§ -v",
        "run --n-ame '§' -v",
        "docker run -e NAME=§ app",
        "java -Dn.ame=§ -jar a.jar",
        "helm install --set app.nAme=§",
        "run -nAme §",
    ],
    "JSON": [
        '{"name": "§"}',
        '  "nAme": "§",',
        '{"name": "NAME", "value": "§"}',
        '{"args": ["--n-ame", "§"]}',
        '{"name": {"value": "§"}}',
        '"name":\n  "§",',
    ],
    "TOML": [
        'name = "§"',
        "n-ame = '§'",
        'db = { host = "db", name = "§" }',
        'name = """§"""',
        '"n.ame" = "§"',
        'name = ["§"]',
    ],
    "INI": [
        "name = §",
        "name=§",
        "nAme: §",
        "dsn = Server=db;nAme=§;Pooling=true",
        "name\t=\t§",
        "name = § ; staging",
        "Environment=NAME=§",
        "php_value[n.ame] = §",
    ],
}
# Forms that make their value a secret with no name to say so.
NAMELESS = {
    "URLs": [
        "redis://:§@cache:6379/0",
        "postgres://app:§@db/app",
        "amqps://me:§@mq.example.com",
        "mongodb+srv://me:§@a.example.com,b.example.com/app",
        "jdbc:oracle:thin:me/§@db:1521",
    ],
    "command lines": [
        "mysql -u root -p'§' app",
        "curl -u 'me:§' https://example.com",
        "ldapsearch -D cn=me -w '§'",
        "openssl rsa -passin 'pass:§' -in a.pem",
    ],
}
NAMES = [
    "db password",
    "password",
    "db pass",
    "apikey",
    "api key",
    "client secret",
    "auth token",
    "secret key",
    "smtp pwd",
    "ldap bind pw",
    "keystore passphrase",
    "webhook secret",
    "jwt signing key",
    "github pat",
    "sendgrid key",
    "root password",
    "access code",
    "service credentials",
]
INNOCENT = {
    "db host": ["db.internal", "10.0.3.17"],
    "password min length": ["12"],
    "password file": ["/run/secrets/db"],
    "token url": ["https://example.com/oauth2/token"],
    "max tokens": ["4096"],
    "secret name": ["prod-db-2"],
    "sort key": ["created_at"],
    "db password": ["${DB_PASSWORD}", "<your-password>"],
    "auth enabled": ["true"],
    "revision": ["9fceb02d0ae598e95dc970b74767f19372d61af8"],
    "password hash rounds": ["12"],
    "token refresh interval": ["30m"],
    "key serializer": ["org.apache.kafka.common.serialization.StringSerializer"],
    "secret store": ["vault"],
    "bypass cache": ["always"],
    "auth domain": ["app1.example.com"],
    "s3 key": ["reports/2024/q1.csv"],
    "ssh key": ["~/.ssh/id_ed25519"],
    "keyboard layout": ["us-intl"],
    "api key": ["{{api_key}}", "$API_KEY"],
}

# Do not change a rule to suit the four tables below, or they no longer measure anything.
HELD_OUT_FORMS = {
    "env": ["set -gx NAME '§'", "readonly NAME=§", "NAME ?= §", 'set "NAME=§"'],
    "YAML": ["  name: !!str §", "  - {name: NAME, value: '§'}", "name:\n  §", "    NAME:   '§'"],
    "properties": ["%prod.n.ame=§", "app.users[0].n-ame=§", "n.ame : §", "! n.ame=§"],
    "URLs": ["wss://example.com/live?v=2&n-ame=§", "https://example.com/?user[name]=§&a=1"],
    "command lines": [
        "tf apply -var 'name=§'",
        "kubectl create --from-literal=n-ame=§",
        "a /nAme:§",
    ],
    "JSON": ['{"Env": ["A=1", "NAME=§"]}', '"App:nAme" : "§",', '["NAME", "§"],'],
    "TOML": ["name = '''§'''", 'env.NAME = "§" # live', 'name = { default = "§" }'],
    "INI": [";name=§", "n-ame    = §", 'env[NAME] = "§"', "option name '§'"],
}
HELD_OUT_NAMELESS = {
    "URLs": ["smtp://me%40example.com:§@mail:587", "git+https://oauth2:§@example.com/a.git"],
    "command lines": ["smbclient -U 'me%§' //files/a", "htpasswd -b users me '§'"],
}
HELD_OUT_NAMES = [
    "mail passwd",
    "replica password",
    "consumer secret",
    "hmac key",
    "slack bot token",
    "cookie salt",
    "admin pin",
    "recovery phrase",
    "s3 secret access key",
    "proxy pass",
]
HELD_OUT_INNOCENT = {
    "password reset template": ["reset_v2.html"],
    "token issuer": ["accounts-eu1"],
    "key rotation days": ["90"],
    "secret engine": ["kv-v2"],
    "passive mode": ["enabled"],
    "oauth scopes": ["read:user"],
    "translation key": ["checkout.title"],
    "credentials source": ["environment"],
    "author": ["ana1987"],
    "image": ["registry.example.com/app:1.4.2"],
}
WORDS = ["amber", "falcon", "orchid", "winter", "copper", "meadow", "violet", "harbor", "tiger"]


def made_up(draw: random.Random) -> str:
    def chars(alphabet: str, least: int, most: int) -> str:
        return "".join(draw.choices(alphabet, k=draw.randint(least, most)))

    plain = string.ascii_letters + string.digits
    return draw.choice(
        [
            "".join(draw.sample(WORDS, 2)),
            "-".join(draw.sample(WORDS, 3)),
            draw.choice(WORDS).title() + chars(string.digits, 2, 4) + "!",
            chars(plain, 8, 16),
            chars(plain, 1, 1) + chars(plain + "!@%^*-_+.", 10, 20),
            chars("0123456789abcdef", 32, 32),
            base64.b64encode(draw.randbytes(24)).decode(),
        ]
    )


def filled(form: str, name: str, value: str) -> str:
    first, *rest = words = name.split()
    spellings = {
        "NAME": "_".join(words).upper(),
        "name": "_".join(words),
        "n.ame": ".".join(words),
        "n-ame": "-".join(words),
        "nAme": first + "".join(map(str.title, rest)),
    }
    spelt = "NAME|n[.-]ame|nAme" + ("" if "NAME" in form else "|name")
    return re.sub(spelt, lambda found: spellings[found[0]], form).replace("§", value)


def shown(text: str, draw: random.Random) -> str:
    lines = text.splitlines()
    numbered = "\n".join(f"{n:6}\t{line}" for n, line in enumerate(lines, 1))
    diff = "\n".join(f"+{line}" for line in lines)
    return draw.choice([text, numbered, diff, json.dumps({"path": "config", "content": text})])


def measure(repo: Repo, kind: str, seed: int, *, held_out: bool, show: bool) -> Counter[str]:
    forms = (HELD_OUT_FORMS if held_out else FORMS)[kind]
    nameless = (HELD_OUT_NAMELESS if held_out else NAMELESS).get(kind, [])
    names = HELD_OUT_NAMES if held_out else NAMES
    innocent = HELD_OUT_INNOCENT if held_out else INNOCENT
    draw, counts = random.Random(f"{seed} {kind}"), Counter[str]()
    for _ in range(FILES_PER_FORMAT):
        rows = []
        for name in draw.sample(sorted(innocent), LINES_OF_EACH_KIND):
            value = draw.choice(innocent[name])
            rows.append((filled(draw.choice(forms), name, value), ""))
            secret = quote(made_up(draw), safe="!*") if kind == "URLs" else made_up(draw)
            rows.append((filled(draw.choice(forms + nameless), draw.choice(names), secret), secret))
        draw.shuffle(rows)
        clean = Redactor(repo).value(shown("\n####\n".join(row for row, _ in rows), draw))
        if clean.startswith('{"path"'):
            clean = json.loads(clean)["content"]
        for (_, secret), own in zip(rows, clean.split("####"), strict=True):
            # A secret is missed if any six of its characters in a row are left.
            pieces = [secret[at : at + 6] for at in range(len(secret) - 5)]
            wrong = any(piece in own for piece in pieces) if secret else "REDACTED" in own
            counts["secrets" if secret else "innocent"] += 1
            counts["missed" if secret else "false hits"] += wrong
            if wrong and show:
                print("  missed:" if secret else "  false hit:", repr(own))
    return counts


def texts_of(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if not re.search("ids?$|signature", key)]
    if isinstance(value, list):
        for item in value:
            yield from texts_of(item)
    elif isinstance(value, str):
        yield value


def measure_transcripts(repo: Repo, folder: Path, *, show: bool) -> None:
    """Count the replacements in each file's distinct texts, leaving out ids and signatures."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".json", ".traj"))
    size = hits = 0
    started = time.process_time()
    for path in paths:
        texts = sorted(set(texts_of(json.loads(path.read_bytes()))))
        size += sum(map(len, texts))
        for text, clean in zip(texts, Redactor(repo).value(texts), strict=True):
            hits += clean.count("REDACTED") - text.count("REDACTED")
            for found in re.findall(".{0,60}REDACTED.{0,30}", clean) if show else ():
                print(f"  {path.name}: {found!r}")
    seconds = time.process_time() - started
    print(f"{len(paths)} files, {size:,} characters: {hits} replacements, {seconds:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--transcripts", type=Path, help="a folder of JSON transcripts")
    parser.add_argument("--held-out", action="store_true", help="forms that no rule was tuned on")
    parser.add_argument("--show", action="store_true", help="print each miss and hit")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "init", "-q", folder], check=True)
        repo = Repo.find(folder)
        if args.transcripts:
            measure_transcripts(repo, args.transcripts, show=args.show)
            return
        rows = {
            k: measure(repo, k, args.seed, held_out=args.held_out, show=args.show) for k in FORMS
        }
        for kind, n in (rows | {"all": sum(rows.values(), Counter[str]())}).items():
            print(
                f"{kind:14} missed {n['missed']:4} of {n['secrets']} ({n['missed'] / n['secrets']:.1%}),"
                f" false hits {n['false hits']:4} of {n['innocent']}"
                f" ({n['false hits'] / n['innocent']:.1%})"
            )


if __name__ == "__main__":
    main()
