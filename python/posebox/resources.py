"""Where the files that come with the package are, and where it keeps its cache."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel has these folders within the package. A clone has them at its top, two folders up.
_ROOT = _PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1]
MODELS = _ROOT / "models"
EXPERIMENTS = _ROOT / "experiments"  # its files find their nets in ../prototxt


def cache_folder() -> Path:
    """The user's folder for what posebox can make again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "posebox"
