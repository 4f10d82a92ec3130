"""Where the files that come with the package are."""

from pathlib import Path

_ROOT = Path(__file__).parent
MODELS = _ROOT / "models"
EXPERIMENTS = _ROOT / "experiments"
