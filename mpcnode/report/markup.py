"""Text and numbers as inert HTML."""

import html

from mpcnode.text import printable


def text(value: object) -> str:
    return html.escape(printable(str(value)))


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0:.3g}"
