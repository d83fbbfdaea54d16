"""The figures of `stats` as one HTML page, which needs no other file and runs no script."""

from html import escape

from specnest.cli.figures import Element, Leaf, cells_of

_WIDTH, _MARGIN = 240, 4  # of a plot, in pixels

_STYLE = """
:root { color-scheme: light dark; }
body { font: 14px system-ui, sans-serif; margin: 2em; }
h1 { font-size: 1.4em; overflow-wrap: anywhere; }
h2 { font: bold 1em ui-monospace, monospace; margin: 2em 0 0.5em; white-space: pre-wrap; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 2px 10px; text-align: right; white-space: nowrap; min-width: 4.5em; }
tr { border-bottom: 1px solid #8883; }
tr > :first-child { text-align: left; min-width: 9em; }
tr > :last-child, .plot { text-align: left; }
td:last-child { color: #d55e00; font-weight: 600; }
svg { vertical-align: middle; }
.bounds { fill: #8884; }
.seen { fill: #2b7bba; }
.outside { fill: #d55e00; }
.mean { fill: currentColor; }
"""
_LEGEND = (
    "In each plot, the grey band is the element's bounds, the blue bar its observed range, and the "
    "tick its mean. Orange is outside the bounds. Each plot has its own scale."
)


def as_html(paths: list[str], leaves: list[Leaf], notes: list[str]) -> str:
    title = escape(paths[0] + f" and {len(paths) - 1:,} more" * (len(paths) > 1))
    listed = "".join(f"<li>{escape(note)}</li>" for note in notes)
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f"<title>{title}</title>\n"
        f"<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{title}</h1>\n<p>{_LEGEND}</p>\n"
        f"<ul>{listed}</ul>\n{''.join(map(_table, leaves))}</body>\n</html>\n"
    )


def _table(leaf: Leaf) -> str:
    headings, *rows = cells_of(leaf)
    lines = [_row("th", headings, "range")]
    lines += [_row("td", cells, _plot(x)) for cells, x in zip(rows, leaf.elements, strict=True)]
    return f"<h2>{escape(leaf.heading())}</h2>\n<table>\n{''.join(lines)}</table>\n"


def _row(tag: str, cells: list[str], plot: str) -> str:
    marked = [f"<{tag}>{escape(cell)}</{tag}>" for cell in cells]
    marked.insert(1, f'<{tag} class="plot">{plot}</{tag}>')
    return f"<tr>{''.join(marked)}</tr>\n"


def _plot(element: Element) -> str:
    least, greatest, mean = (element.figures[name] for name in ("minimum", "maximum", "mean"))
    if least is None:
        return ""
    low, high = element.bounds
    points = [point for point in (least, greatest, low, high) if point is not None]
    left, right = min(points) / 2, max(points) / 2  # halved, so that their distance is finite

    def x(value: float) -> float:
        share = (value / 2 - left) / (right - left) if right > left else 0.5
        return _MARGIN + share * (_WIDTH - 2 * _MARGIN)

    def bar(style: str, start: float, stop: float, height: int) -> str:
        size = f'width="{stop - start + 2:.1f}" height="{height}"'
        return f'<rect class="{style}" x="{start - 1:.1f}" y="{8 - height // 2}" {size}/>'

    bars = []
    if (low, high) != (None, None):
        bars.append(
            bar("bounds", 0 if low is None else x(low), _WIDTH if high is None else x(high), 16)
        )
    bars.append(bar("seen", x(least), x(greatest), 6))
    if low is not None and least < low:
        bars.append(bar("outside", x(least), x(min(low, greatest)), 6))
    if high is not None and greatest > high:
        bars.append(bar("outside", x(max(high, least)), x(greatest), 6))
    bars.append(bar("mean", x(mean), x(mean), 12))
    return f'<svg width="{_WIDTH}" height="16">{"".join(bars)}</svg>'
