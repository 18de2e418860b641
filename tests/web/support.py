"""What the tests of every page share."""

from pathlib import Path

import pytest

_AXE = Path(__file__).parent / "node_modules/axe-core/axe.min.js"
_SERIOUS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
  .filter(({impact}) => ["serious", "critical"].includes(impact))
  .flatMap(({id, nodes}) => nodes.slice(0, 3).map(({html}) => `${id}: ${html.slice(0, 150)}`))"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def serious_faults(page):
    """Of accessibility, as axe-core finds them."""
    if not _AXE.exists():
        pytest.skip("Run `npm install --prefix tests/web`.")
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(_AXE.read_text())
    return await page.evaluate(_SERIOUS)
