"""The data sets that have a chain, and how a request finds its stage."""

from dataclasses import replace

from posebox.datasets import demo, lsp, market
from posebox.datasets.source import Source
from posebox.errors import PoseboxError
from posebox.progress import log
from posebox.stages.chain import Chain, Request
from posebox.stages.pose_chain import PoseChain
from posebox.stages.reid_chain import ReidChain
from posebox.stages.stage import Stage

SETS: dict[str, tuple[type[Chain], Source]] = {
    "lsp": (PoseChain, lsp.SOURCE),
    "market": (ReidChain, market.SOURCE),
    "demo-pose": (PoseChain, demo.POSE_SOURCE),
    "demo-reid": (ReidChain, demo.REID_SOURCE),
}
SCORING = ("test_poses", "features", "eval")  # the stages that can run on a given MODEL
DEFAULT_EXP = "paper"


def _trained_default(request: Request) -> Request:
    """Without EXP or MODEL, score the user's finished `paper` model. Never start days of training."""
    model = request.output / request.set / DEFAULT_EXP / "model"
    if not model.exists():
        others = [path.parent.name for path in sorted((request.output / request.set).glob("*/model"))]
        raise PoseboxError(
            f"there is no trained model in {model.parent}. Name an experiment to train and score it, as in\n"
            f"    make {request.set}-eval EXP={DEFAULT_EXP}\n"
            f"or name a model's folder with MODEL. Trained so far: {', '.join(others) or 'none'}."
        )
    return replace(request, model=model)


def open_stage(request: Request, name: str) -> tuple[Chain, Stage]:
    """The chain that a request means, and one of its stages."""
    if request.set not in SETS:
        raise PoseboxError(f"there is no data set '{request.set}'; choose from {', '.join(SETS)}")
    if request.model and name not in SCORING:
        raise PoseboxError(f"{request.model}: MODEL is for evaluation, and trains nothing; leave it out")
    if name in SCORING and not request.exp and not request.model:
        request = _trained_default(request)
    kind, source = SETS[request.set]
    chain = kind(replace(request, exp=request.exp or DEFAULT_EXP), source)
    if not hasattr(kind, name):
        raise PoseboxError(f"the chain of {request.set} has no stage '{name}'")
    return chain, getattr(chain, name)


def plan(request: Request, name: str) -> list[str]:
    """The stages that are still to run, in order. Says what they will cost."""
    chain, goal = open_stage(request, name)
    model = chain.request.model
    subject = f"the model in {model}; nothing is trained" if model else f"experiment {chain.request.exp}"
    log.info("%s, %s. Engine: %s.", chain.source.title, subject, chain.engine)
    for stage in goal.walk():
        if stage.done:
            stage.link()
    pending = list(dict.fromkeys(stage.name for stage in goal.walk(pending=True)))
    if "net" in pending:
        chain.check()  # now, and not after hours of building its data
        chain.announce_cost()
    if not pending:
        log.info("Up to date: %s", chain.home / name)
    return pending
