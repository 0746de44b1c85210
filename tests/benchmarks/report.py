"""The figures as a Markdown table and as a chart."""

import math
import re
from html import escape

HEADER = (
    "| Row | Work | sqlweir | Beside | Result | Range | Must | Aim | Meets |\n"
    "| --- | --- | --- | --- | --- | --- | --- | --- | --- |"
)
FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.S)
SCALES = {"s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")], "B": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")]}
COLOURS = {"aim": "#2e7d52", "must": "#3f74b5", "MISSED": "#c0442f"}


def digits(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def amount(value, unit):
    scale, name = next((step for step in SCALES[unit] if value >= step[0]), SCALES[unit][-1])
    return f"{digits(value / scale)} {name}"


def limit(bar, value, unit):
    if value is None:
        return ""
    return re.sub(r"\.0+ ", " ", amount(value, unit)) if bar.kind == "within" else f"{value:g}x"


def result(bar, figure):
    if bar.kind == "within":
        return amount(figure.ours, figure.unit)
    what = "as fast" if bar.kind == "speed" else "the time" if figure.unit == "s" else "the memory"
    return f"{digits(bar.value(figure))}x {what}"


def line(row, figure):
    """`figure` is a text if the row was not measured."""
    if isinstance(figure, str):
        return f"| `{row.name}` | {row.title} | | | {figure} | | | | |"
    bar, turned = row.bar, [row.bar.turn(ratio) for ratio in figure.ratios]
    cells = [
        f"`{row.name}`",
        f"{row.title} ({figure.note})" if figure.note else row.title,
        amount(figure.ours, figure.unit),
        "" if figure.peer is None else f"{row.beside}: {amount(figure.peer, figure.unit)}",
        "" if figure.peer is None else result(bar, figure),
        f"{digits(min(turned))} to {digits(max(turned))}" if len(turned) > 1 else "",
        limit(bar, bar.must, figure.unit),
        limit(bar, bar.aim, figure.unit),
        bar.verdict(figure),
    ]
    return f"| {' | '.join(cells)} |"


def write(page, setting, results):
    """Replaces the figures in the page, and the chart beside it."""
    sections = [setting, "![Each result against its aim](performance.svg)"]
    for group in dict.fromkeys(row.group for row, _ in results):
        lines = [line(row, figure) for row, figure in results if row.group == group]
        sections += [f"### {group.capitalize()}", "\n".join([HEADER, *lines])]
    page.write_text(FIGURES.sub(lambda _: "\n" + "\n\n".join(sections) + "\n\n", page.read_text()))
    aimed = [(row, figure) for row, figure in results if row.bar.aim and not isinstance(figure, str)]
    page.with_suffix(".svg").write_text(chart(aimed))


def chart(results):
    """A dot for each result and a tick for its must, on a log scale where right is better and the aim is the line."""
    width, step, top = 900, 22, 44
    bottom = top + step * len(results)

    def x(margin):
        return round(590 + 50 * max(-3, min(3, math.log2(margin))))

    shapes = [f'<rect width="{width}" height="{bottom + 10}" fill="white"/>']
    for margin, label in ((1 / 8, "8x short"), (1 / 2, "2x short"), (1, "aim"), (2, "2x past"), (8, "8x past")):
        shade = "#444" if margin == 1 else "#ddd"
        shapes.append(f'<path d="M{x(margin)} {top - 12}V{bottom}" stroke="{shade}"/>')
        shapes.append(f'<text x="{x(margin)}" y="{top - 18}" text-anchor="middle">{label}</text>')
    shapes.append(f'<text x="410" y="{top - 18}" text-anchor="end" fill="#666">A tick marks the must.</text>')
    for index, (row, figure) in enumerate(results):
        bar, y = row.bar, top + step * index + step // 2
        margin = bar.margin(figure, bar.aim)
        shapes += [
            f'<text x="410" y="{y + 4}" text-anchor="end">{escape(row.title.replace("`", ""))}</text>',
            f'<path d="M{x(margin / bar.margin(figure, bar.must))} {y - 7}v14" stroke="#888" stroke-width="2"/>',
            f'<circle cx="{x(margin)}" cy="{y}" r="5" fill="{COLOURS[bar.verdict(figure)]}"/>',
            f'<text x="765" y="{y + 4}">{result(bar, figure)}</text>',
        ]
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 10}" font-family="sans-serif" font-size="12">'
    return "\n".join([opening, *shapes, "</svg>\n"])
