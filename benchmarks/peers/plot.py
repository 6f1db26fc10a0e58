"""Draw the comparison as an SVG.

    python benchmarks/peers/plot.py latency.json crowd.json start.json > docs/images/peers.svg

Each file is the output of `measure.py SCENARIO --json`.
"""

import json
import sys
from pathlib import Path

NAMES = {"hermes": "Hermes Agent", "nanobot": "nanobot", "talaria": "Talaria"}
PANELS = (
    ("latency", "p50_ms", "Message to answer, with an instant model", "ms"),
    ("latency", "cpu_ms_per_turn", "CPU for a turn", "ms"),
    ("crowd", "all_answered_s", "200 chats at once, with a 1 s model", "s"),
    ("start", "first_reply_s", "Launch to first reply", "s"),
    ("start", "idle_rss_mb", "Memory at rest", "MB"),
)
LEFT, WIDEST, ROW, PANEL = 120, 440, 22, 104


def panel(top, title, unit, values):
    yield f'<text x="16" y="{top}" font-weight="600">{title}</text>'
    for row, (name, value) in enumerate(values.items()):
        y, width = top + 10 + row * ROW, WIDEST * value / max(values.values())
        colour = "#0f766e" if name == "talaria" else "#b6bcc4"
        yield f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{NAMES[name]}</text>'
        yield f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="16" rx="2" fill="{colour}"/>'
        yield f'<text x="{LEFT + width + 6:.0f}" y="{y + 13}">{value:.3g} {unit}</text>'


def main(paths):
    runs = {Path(path).stem: json.loads(Path(path).read_text()) for path in paths}
    size = f'width="640" height="{len(PANELS) * PANEL + 16}"'
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    print(f'<rect {size} fill="white"/>')
    for index, (scenario, key, title, unit) in enumerate(PANELS):
        values = {name: runs[scenario][name][key] for name in NAMES}
        print(*panel(26 + index * PANEL, title, unit, values), sep="\n")
    print("</svg>")


if __name__ == "__main__":
    main(sys.argv[1:])
