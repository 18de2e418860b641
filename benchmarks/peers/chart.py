"""The medians as bars, on one linear scale."""

from benchmarks.peers import plan

_NAMES = (plan.ONCE, plan.OURS, "DBOS", "LangGraph", plan.PYDANTIC)
_LABELS = {plan.OURS: "turnkeep, read tools"}
_LEFT, _WIDTH, _ROW = 160, 450, 20


def draw(medians, sizes):
    longest = max(medians.get((name, size)) or 0 for name in _NAMES for size in sizes)
    parts, y = [], 8
    for size in sizes:
        y += _ROW
        parts.append(
            f'<text x="12" y="{y}" font-weight="bold">Session of {int(size):,} messages</text>'
        )
        for name in (name for name in _NAMES if (name, size) in medians):
            y += _ROW
            median = medians.get((name, size))
            width = _WIDTH * (median or 0) / longest
            colour = "#2563eb" if name in (plan.OURS, plan.ONCE) else "#9ca3af"
            label = f"{median:,.0f} ms" if median else "not run: over Temporal's payload limit"
            parts += [
                f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{_LABELS.get(name, name)}</text>',
                f'<rect x="{_LEFT}" y="{y - 12}" width="{width:.1f}" height="14" fill="{colour}"/>',
                f'<text x="{_LEFT + width + 6:.1f}" y="{y}">{label}</text>',
            ]
        y += 8
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{y + 8}" role="img" '
        'font-family="sans-serif" font-size="13" fill="#111827">\n<title>Median time of a turn</title>\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
