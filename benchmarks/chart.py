"""Draws docs/performance.svg from the speed-ups in the table of docs/performance.md."""

import math
import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/performance.md"

_ROW = re.compile(r"(?m)^\| `([a-z-]+)`[^|]*\|[^|]*\| \*\*([\d.]+)\*\*")
_LINE, _PARITY, _PER_DOUBLING, _WIDTH = 20, 190, 80, 640  # in pixels
_LEAST = 0.5


def _x(ratio: float) -> float:
    return round(_PARITY + _PER_DOUBLING * math.log2(ratio), 1)


def chart() -> str:
    rows = _ROW.findall(PAGE.read_text())
    bottom = 50 + _LINE * len(rows)
    marks = [
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="25" font-weight="bold">Pods bound per second, as a multiple of kube-scheduler\'s</text>',
    ]
    for tick in (_LEAST, 1, 2, 4, 8, 16, 32):
        marks.append(f'<path d="M{_x(tick)} 40V{bottom}" stroke="{"#444" if tick == 1 else "#ddd"}"/>')
        marks.append(f'<text x="{_x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick}</text>')
    for number, (name, ratio) in enumerate(rows):
        y, end = 55 + _LINE * number, _x(max(float(ratio), _LEAST))
        label = ratio if float(ratio) >= _LEAST else f"{ratio}, off the scale"
        colour = "#2b6cb0" if end >= _PARITY else "#c05621"
        marks.append(f'<text x="10" y="{y + 4}">{name}</text>')
        marks.append(f'<path d="M{_PARITY} {y}H{end}" stroke="{colour}" stroke-width="14"/>')
        marks.append(f'<text x="{max(end, _PARITY) + 5}" y="{y + 4}">{label}</text>')
    size = f'width="{_WIDTH}" height="{bottom + 25}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, *marks, "</svg>\n"])


if __name__ == "__main__":
    PAGE.with_suffix(".svg").write_text(chart())
