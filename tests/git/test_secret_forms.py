"""The forms that passwords take, the places that they reach, and what users add to the rules."""

import json

import pytest

from tests.git.parts import linked, part, turn
from tests.git.repos import BRANCH, Sandbox
from turnkeep import Attachment
from turnkeep.git.checkpoints.folders import store
from turnkeep.git.checkpoints.redaction import Redactor
from turnkeep.git.checkpoints.secrets import settings
from turnkeep.git.repo import GitError
from turnkeep.transcripts import read_messages

FORMS = [
    "redis://:§@host",
    "postgres://me:§@db:5432/app",
    "POSTGRES_PASSWORD: §",
    "DB_PASSWORD = §",
    "db_password=§",
    "DB_PASS=§",
    "APIKEY=§",
    "Server=db;Password=§;Pooling=true",
    "run --password=§ --verbose",
    "run --password § --verbose",
    "export MYSQL_PWD='§'",
    "spring.datasource.password=§",
    '  clientSecret: "§"',
    "https://host/path?api_key=§&page=2",
    "mysql -u root -p§ -h db",
    "curl -u me:§ https://host",
    "<password>§</password>",
    "DB_PASSWORD=${DB_PASSWORD:-§}",
    'password: str = "§"',
    "define('DB_PASSWORD', '§');",
    "CREATE USER me WITH PASSWORD '§';",
    "requirepass §",
    "- name: DB_PASSWORD\n  value: §",
    "password: |\n  §",
    "ADMIN_PASS=§",
    "PASS=§",
    "Driver=x;UID=me;PWD=§;Encrypt=yes",
    "Set db_password=§, then run it",
    "db: {password: §, port: 1}",
    "setenv DB_PASSWORD §",
    'password = ["§"]',
    "  password: &shared §",
    "password = § ; staging",
    "db.example.com:5432:app:me:§",
    "*:*:*:me:§",
    'variable "db_password" {\n  type = string\n  default = "§"\n}',
    "SetEnv DB_PASSWORD §",
    "fastcgi_param DB_PASSWORD §;",
    "<key>Password</key>\n<string>§</string>",
    "password:\n  §",
    "echo 'me:§' | chpasswd",
    'get(url, auth=("me", "§"))',
    "stats auth admin:§",
]


def each_line(prefix):
    return lambda text: "".join(f"{prefix}{line}\n" for line in text.splitlines())


PLACES = [
    str,
    each_line("+"),
    each_line("-"),
    each_line("    12\t"),
    lambda text: json.dumps({"content": f"A=1\n{text}\nB=2"}),
    lambda text: json.dumps({"content": f"A=1\n{text}\nB=2"})[:-1],
    lambda text: "It said " + json.dumps(json.dumps(f"A=1\n{text}\nB=2")),
]


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return Sandbox.init(tmp_path_factory.mktemp("forms")).repo


def everything(box):
    ids = box.repo.run("rev-list", "--objects", "--no-object-names", BRANCH)
    return box.repo.run("cat-file", "--batch", data=ids).decode(errors="replace")


def messages(box, checkpoint):
    return read_messages(box.stored(checkpoint, "0/full.jsonl").encode()).messages


@pytest.mark.parametrize("form", FORMS)
def test_a_password_is_redacted_in_every_form_and_place(repo, form):
    for secret in "Z", "swordfish", "p@ss!W0rd", "my_secret_password":
        assert Redactor(repo).text(form.replace("§", secret)) == form.replace("§", "REDACTED")
        for place in PLACES:
            assert secret not in Redactor(repo).value(place(form.replace("§", secret)))


@pytest.mark.parametrize("form", ['token = "§"', "github_token: §", "Authorization: Basic §"])
def test_a_token_of_only_letters_is_redacted(repo, form):
    assert Redactor(repo).text(form.replace("§", "swordfish")) == form.replace("§", "REDACTED")


def test_code_and_facts_about_secrets_are_kept(repo):
    text = """\
def login(password: str, token: Token | None = None):
    connect(password=password, api_key=self.api_key)
    password = input("Password: ")
DB_PASSWORD = os.environ["DB_PASSWORD"]
DB_PASSWORD=${DB_PASSWORD}
PASSWORD_MIN_LENGTH=12
PWD=/home/me
--- PASS: TestLogin
SSH_KEY=~/.ssh/id_ed25519
max_tokens: 4096
def refresh(token: OAuth2Token):
    :param client_secret: Client secret
    ssl_password: Password for unlocking a key
    self.password = given
    cache[item_key] = item_value
sort_key = "created_at"
http://localhost:8080/@me
app.py:1234:12:error:undefined
12:1030:00:00:01
password:
  required: true
if not password:
    raise
variable "region" {
  default = "eu-west-1"
}
docker login --password-stdin host"""
    assert Redactor(repo).text(text) == text


def test_a_secret_found_once_is_removed_everywhere_in_the_checkpoint(box):
    first = turn("Try swordfish", '{"typed": "x\\nswordfish"}', "No swordfishes here")
    first[2] = first[2].replace(note="Edited to swordfish.")
    approvals = [{"args": {"typed": "swordfish"}}]
    one, two = part("s", first, approvals=approvals), part("t", turn(result="DB_PASS=swordfish"))
    linked(box, one, two)
    assert everything(box).count("swordfish") == everything(box).count("swordfishes") == 1


@pytest.mark.parametrize(
    "found", ["Use DB_PASS=hunter22.", "Password=hunter22;Server=db", "The password is hunter22"]
)
def test_what_follows_a_secret_does_not_hide_its_repeats(repo, found):
    assert "hunter22" not in str(Redactor(repo).value(["hunter22 failed", found]))


def test_a_password_that_is_a_word_of_the_format_leaves_it_readable(box):
    checkpoint = linked(box, part(messages=turn("A_PASS=content B_PASS=tool-call C_PASS=requests")))
    assert [call.tool for call in messages(box, checkpoint)[1].calls] == ["write"]


def test_a_late_writer_does_not_bring_back_a_secret_that_was_found_later(box):
    whole = turn("Try swordfish", result="DB_PASS=swordfish")
    checkpoint = linked(box, part(messages=whole))
    store(box.repo, checkpoint, "main", [part(messages=whole[:2])])
    assert (len(messages(box, checkpoint)), "swordfish" in everything(box)) == (4, False)


def test_a_teams_patterns_and_a_clones_own_both_apply(box):
    box.write({settings.FILE: r"patterns = ['ACME-\d+', 'pin (?P<secret>\d+)']"})
    box.write({".git/turnkeep/redact.toml": "patterns = ['Bluebird']"})
    checkpoint = linked(box, part(messages=turn("ACME-12, pin 987654, 987654, Bluebird")))
    assert messages(box, checkpoint)[0].text == "REDACTED, pin REDACTED, REDACTED, REDACTED"


def test_a_withheld_file_is_in_no_read_write_search_approval_or_attachment(box):
    box.write({settings.FILE: "paths = ['private/', '*.csv']", ".gitignore": "private\n"})
    box.write({"private/plan.txt": "Buy the rival\n"})
    written = {"path": "out/pay.csv", "content": "ana,9000"}
    session = [
        *turn("Read", '{"command": "cat ./private/old.txt | head"}', "Sell the firm"),
        *turn("Write", json.dumps(written), "+ana,9000"),
        *turn("Search", '{"command": "grep -r rival ."}', "x:1:Buy the rival\ny:2:A rival"),
    ]
    session[0] = session[0].replace(attachments=[Attachment.from_bytes(b"a", "text/csv", "a.csv")])
    checkpoint = linked(box, part(messages=session, approvals=[{"args": written}]))
    assert [each for each in ("Sell", "Buy", "ana,") if each in everything(box)] == []
    stored = messages(box, checkpoint)
    assert stored[0].attachments[0].content.startswith(b"REDACTED")
    assert json.loads(stored[5].calls[0].args)["path"] == "out/pay.csv"
    assert stored[10].text == "x:1:REDACTED\ny:2:A rival"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("patterns = ['(']", "pattern 1 is not a regular expression"),
        ("patterns = ['a*']", "empty text"),
        ('patterns = ["\\bkey"]', "single quotes"),
        ("patterns = 'a'", "list of strings"),
        ("pattern = ['a']", "unknown"),
        ("paths = ['!a']", "not a file"),
        ("paths = [", "TOML"),
        ("patterns = ['(a|aa)+$']", "too slow"),
    ],
)
def test_a_mistake_in_the_settings_stores_nothing(box, monkeypatch, text, said):
    monkeypatch.setattr(settings, "SECONDS_PER_PATTERN", 0.05)
    box.write({settings.FILE: text})
    with pytest.raises(GitError, match=f"{settings.FILE}: .*{said}"):
        store(box.repo, "0" * 12, "main", [part(messages=turn("a" * 80 + "!"))])
    assert box.tip() is None


@pytest.mark.thorough
@pytest.mark.parametrize("unit", ["eyJ", "\\", " ", "a", "key=", "://a:", "pass:'", "AC1", "0"])
def test_a_line_of_a_million_characters_does_not_stall_redaction(repo, unit):
    assert Redactor(repo).text("key" + unit * (1_000_000 // len(unit)))
