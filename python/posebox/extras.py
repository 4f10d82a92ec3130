"""The packages that only training and its reports need, which the extra `[train]` installs."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from posebox.errors import PoseboxError

# As they are imported
TRAINING = (
    "torch",
    "liblinear",
    "lmdb",
    "rattler",
    "huggingface_hub",
    "safetensors",
    "matplotlib",
    "pycocotools",
)


def _not_installed(what: str, module: str) -> PoseboxError:
    return PoseboxError(
        f"{what} needs {module}, which comes with the extra [train]. In a clone, run `make setup`; "
        "elsewhere, pip install 'posebox[train] @ git+<this repository's URL>'"
    )


def missing(*modules: str) -> list[str]:
    """Those of some modules that are not installed; by default, of all that training needs."""
    return [module for module in modules or TRAINING if find_spec(module) is None]


def require_training(what: str, *modules: str) -> None:
    """Stop before work that would fail for the lack of some modules; by default, any that training needs."""
    absent = missing(*modules)
    if absent:
        raise _not_installed(what, ", ".join(absent))


@contextmanager
def explaining(what: str) -> Iterator[None]:
    """Turn the failure to import one of those modules into a PoseboxError that names the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if module not in TRAINING:
            raise
        raise _not_installed(what, module) from error
