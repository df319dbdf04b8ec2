"""Draws multiples of nginx's CPU per call as an SVG bar chart."""

from collections.abc import Collection, Mapping
from html import escape

TITLE = "CPU per call, as a multiple of a bare nginx proxy (less is better)"
WIDTH, TOP, ROW, BAR = 640, 36, 28, 18
LEFT, LONGEST = 150, 430
# Mid-tones on no background, since an image cannot tell whether its page is light or dark.
GREY, BLUE = "#767d87", "#2f7de1"


def draw(multiples: Mapping[str, float], highlighted: Collection[str]) -> str:
    height = TOP + ROW * len(multiples)
    scale = LONGEST / max(multiples.values())
    lines = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
            f' role="img" font-family="system-ui, sans-serif" font-size="14" fill="{GREY}">'
        ),
        f"<title>{TITLE}</title>",
        f'<text y="18" font-weight="600">{TITLE}</text>',
    ]
    for row, (name, multiple) in enumerate(sorted(multiples.items(), key=lambda item: item[1])):
        style = f' fill="{BLUE}" font-weight="600"' if name in highlighted else ""
        length = multiple * scale
        lines += [
            f'<g transform="translate({LEFT} {TOP + ROW * row})"{style}>',
            f'  <text x="-10" y="14" text-anchor="end">{escape(name)}</text>',
            f'  <rect width="{length:.1f}" height="{BAR}" rx="2"/>',
            f'  <text x="{length + 8:.1f}" y="14">{multiple:.1f}×</text>',
            "</g>",
        ]
    return "\n".join([*lines, "</svg>", ""])
