"""Pages from templates. A page holds all that it shows, runs nothing, and keeps a user's text as text."""

from base64 import b64encode
from pathlib import Path

import cv2
import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def jpeg_source(image: np.ndarray) -> str:
    """The `src` of an `img` that shows a BGR image."""
    data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
    return f"data:image/jpeg;base64,{b64encode(data).decode()}"


def png_source(path: Path) -> str:
    """The `src` of an `img` that shows a PNG file."""
    return f"data:image/png;base64,{b64encode(path.read_bytes()).decode()}"


def render(template: str, **values: object) -> str:
    """The text of a page."""
    return _TEMPLATES.get_template(template).render(values)
