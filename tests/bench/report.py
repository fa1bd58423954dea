"""The table in docs/performance.md, and its plot. The page is the only record, so the plot comes from it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from bench.peers import ONNX_RUNTIME, OPENVINO, TVM
from bench.timing import Comparison
from harness import ROOT

PAGE, PLOT = ROOT / "docs/performance.md", ROOT / "docs/performance.svg"
BEGIN, END = "<!-- make bench ARGS=--write -->\n", "<!-- end of what it writes -->\n"

OUR_F32 = "Our f32"
COLOURS = {ONNX_RUNTIME: "#0072b2", OPENVINO: "#e69f00", TVM: "#009e73", OUR_F32: "#999999"}
TABLE_HEAD = f"| Work | Our time | {' | '.join(COLOURS)} |\n|{'---|' * (2 + len(COLOURS))}"
TIMES = "\N{MULTIPLICATION SIGN}"

LABEL_WIDTH, BARS_WIDTH, MARGIN, TOP, BAR, GAP = 230, 480, 50, 62, 12, 10


@dataclass
class Row:
    label: str
    time: str
    cells: Mapping[str, str]  # by baseline: our speed, and its quartiles

    @classmethod
    def of(cls, label: str, results: Mapping[str, Comparison]) -> "Row":
        milliseconds = next(iter(results.values())).subject * 1e3
        cells = {
            name: "{1:.2f}{times} ({0:.2f} to {2:.2f})".format(*result.speed_quartiles, times=TIMES)
            for name, result in results.items()
        }
        return cls(label, f"{milliseconds:.{2 if milliseconds < 10 else 1}f} ms", cells)

    @classmethod
    def parse(cls, line: str) -> "Row":
        label, time, *cells = (cell.strip() for cell in line.split("|")[1:-1])
        return cls(label, time, {name: cell for name, cell in zip(COLOURS, cells, strict=True) if cell})

    def __str__(self) -> str:
        return f"| {self.label} | {self.time} | {' | '.join(self.cells.get(name, '') for name in COLOURS)} |"

    @property
    def speeds(self) -> dict[str, float]:
        return {name: float(cell.partition(TIMES)[0]) for name, cell in self.cells.items()}

    @property
    def lowest_speed(self) -> float:
        return min(self.speeds.values())


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{colour}"/>'


def _draw_legend() -> Iterator[str]:
    yield _text(LABEL_WIDTH - GAP, 2 * BAR, "Our speed as a multiple of", "end")
    for place, (name, colour) in enumerate(COLOURS.items()):
        x = LABEL_WIDTH + place * BARS_WIDTH / len(COLOURS)
        yield _box(x, BAR + 2, BAR, BAR, colour)
        yield _text(x + BAR + 5, 2 * BAR, name)


def _draw_bars(rows: Sequence[Row], scale: float) -> Iterator[str]:
    y = TOP
    for row in rows:
        yield _text(LABEL_WIDTH - GAP, y + len(row.speeds) * BAR / 2 + 4, row.label, "end")
        for name, speed in row.speeds.items():
            yield _box(LABEL_WIDTH, y, speed * scale, BAR - 1, COLOURS[name])
            yield _text(LABEL_WIDTH + max(speed, 1) * scale + 4, y + BAR - 2, f"{speed:.2f}")
            y += BAR
        y += GAP


def draw(rows: Sequence[Row]) -> str:
    scale = BARS_WIDTH / math.ceil(max(speed for row in rows for speed in row.speeds.values()))
    width, height = LABEL_WIDTH + BARS_WIDTH + MARGIN, TOP + sum(len(row.speeds) * BAR + GAP for row in rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        _box(0, 0, width, height, "white"),
        *_draw_legend(),
        _text(LABEL_WIDTH + scale, TOP - GAP, "equal", "middle"),
        _box(LABEL_WIDTH + scale, TOP - GAP / 2, 1, height - TOP, "#555555"),
        *_draw_bars(rows, scale),
        "</svg>\n",
    ]
    return "\n".join(parts)


def write(heading: str, measured: Sequence[Row]) -> None:
    """Other rows stay, if they were measured under the same heading."""
    before, rest = PAGE.read_text().split(BEGIN)
    old, after = rest.split(END)
    lines = old.partition(TABLE_HEAD)[2].splitlines() if heading in old else []
    kept = [Row.parse(line) for line in lines if line.startswith("|")]
    rows = list({row.label: row for row in [*kept, *measured]}.values())
    table = "\n".join([TABLE_HEAD, *map(str, rows)])
    PAGE.write_text(
        f"{before}{BEGIN}\n{heading}\n\n{table}\n\n![The table as bars]({PLOT.name})\n\n{END}{after}"
    )
    PLOT.write_text(draw(rows))
