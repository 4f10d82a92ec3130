"""Pages that hold all that they show, run nothing, and keep a user's text as text."""

import re
from base64 import b64encode
from collections.abc import Iterable
from html import escape
from pathlib import Path

import cv2
import numpy as np

from posebox.formats.files import write_text

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 1480px;
       margin: 2em auto; padding: 0 1.5em }
h1 { font-size: 1.6em; margin-bottom: 0.2em; overflow-wrap: anywhere }
h2 { font-size: 1.15em; margin-top: 2em; border-bottom: 1px solid #d8dee4 }
p { max-width: 60em; overflow-wrap: anywhere }
img { max-width: 100%; vertical-align: top }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
th, td { padding: 0.25em 0.8em; text-align: right; border-bottom: 1px solid #e6eaee }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
tr.cited { color: #59636e; font-style: italic }
.list { display: flex; gap: 6px; padding: 10px 0; border-bottom: 1px solid #e6eaee }
figure { margin: 0; flex: 0 1 128px; min-width: 0; font-size: 11px; line-height: 1.3;
         overflow-wrap: anywhere }
figure:first-child { padding-right: 12px; margin-right: 6px; border-right: 2px solid #1c2128 }
"""
_CITED = ("Zheng et al.", "Chen and Yuille")


def picture(image: np.ndarray | Path, description: str) -> str:
    """An array as a JPEG, or a PNG file as it is, within the page."""
    if isinstance(image, Path):
        kind, data = "png", image.read_bytes()
    else:
        kind, data = "jpeg", cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{b64encode(data).decode()}">'


def element(tag: str, text: str) -> str:
    """Plain text in an element."""
    return f"<{tag}>{escape(text)}</{tag}>"


def _row(line: str, tag: str) -> str:
    cells = [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
    style = ' class="cited"' * cells[0].startswith(_CITED)
    return f"<tr{style}>{''.join(element(tag, cell) for cell in cells)}</tr>"


def from_markdown(text: str) -> str:
    """The tables and paragraphs that tables.py writes."""
    blocks = []
    for block in text.split("\n\n"):
        if block.startswith("|"):
            heading, _, *lines = block.splitlines()
            blocks.append(
                f"<table>{_row(heading, 'th')}{''.join(_row(line, 'td') for line in lines)}</table>"
            )
        else:
            blocks.append(element("p", block))
    return "\n".join(blocks)


def write_page(path: Path, title: str, parts: Iterable[str]) -> None:
    """A page with a heading, and these pieces of HTML below it."""
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; '
        "style-src 'unsafe-inline'\">"
    )
    top = [head, element("title", title), f"<style>{_STYLE}</style>", element("h1", title)]
    write_text(path, "\n".join([*top, *parts, "</html>\n"]))
