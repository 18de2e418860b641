import shutil
import sys
from pathlib import Path

from tools.manual import api, pages

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "build" / "pages"

try:
    files = pages.gather(ROOT)
except pages.BrokenLinks as error:
    sys.exit(str(error))
files |= {name: text.encode() for name, text in api.pages().items()}
files["site.css"] = Path(__file__).with_name("site.css").read_bytes()

shutil.rmtree(FOLDER, ignore_errors=True)
for name, content in files.items():
    (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
    (FOLDER / name).write_bytes(content)
