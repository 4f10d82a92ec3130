"""The data sets that have a chain, and how a request finds its stage."""

from dataclasses import replace
from pathlib import Path

from posebox.datasets import buffy, cuhk03, demo, flic, lsp, market, own, own_crops, viper
from posebox.datasets.source import Source
from posebox.errors import PoseboxError
from posebox.formats.files import read_record
from posebox.formats.model import RECORD, SHIPPED, find_model
from posebox.pipeline.chain import Chain
from posebox.pipeline.pedestrian_chain import PedestrianChain
from posebox.pipeline.pose_sets import BuffyChain, FlicChain, LspChain, OwnChain
from posebox.pipeline.reid_chain import ReidChain
from posebox.pipeline.reid_sets import Cuhk03Chain, OwnReidChain, ViperChain
from posebox.pipeline.request import Request
from posebox.progress import log

SETS: dict[str, tuple[type[Chain], Source]] = {
    "lsp": (LspChain, lsp.SOURCE),
    "flic": (FlicChain, flic.SOURCE),
    "buffy": (BuffyChain, buffy.SOURCE),
    "own": (OwnChain, own.SOURCE),
    "pedestrian": (PedestrianChain, market.SOURCE),
    "market": (ReidChain, market.SOURCE),
    "cuhk03": (Cuhk03Chain, cuhk03.SOURCE),
    "viper": (ViperChain, viper.SOURCE),
    "own-reid": (OwnReidChain, own_crops.SOURCE),
    "demo-pose": (LspChain, demo.POSE_SOURCE),
    "demo-reid": (ReidChain, demo.REID_SOURCE),
}
SCORING = ("test_poses", "features", "eval")  # the stages that can run on a given MODEL
DEFAULT_EXP, QUICK_ABLATIONS = "paper", "light"


def _default_model(request: Request, name: str) -> Path:
    """Without EXP or MODEL: the user's `paper` model of a set, or the shipped one. Never days of training."""
    for model in (request.output / name / DEFAULT_EXP / "model", SHIPPED / name):
        record = model / RECORD
        if record.exists() and not read_record(record, "a model's record")["training"]["caveat"]:
            return model  # one trained under LIMIT was only a rehearsal
    others = [path.parent.name for path in sorted((request.output / name).glob("*/model"))]
    raise PoseboxError(
        f"there is no trained model in {request.output / name / DEFAULT_EXP}. Name an experiment to train "
        f"and score it, as in\n    make {request.set}-eval EXP={DEFAULT_EXP}\n"
        f"or name a model's folder with MODEL. Trained so far: {', '.join(others) or 'none'}."
    )


def open_chain(request: Request, name: str) -> Chain:
    """The chain that a request for a stage means. A set that trains nothing uses another's stages."""
    if request.set not in SETS:
        raise PoseboxError(f"there is no data set '{request.set}'; choose from {', '.join(SETS)}")
    if request.model and name not in SCORING:
        raise PoseboxError(f"{request.model}: MODEL is for evaluation, and trains nothing; leave it out")
    kind, source = SETS[request.set]
    if kind.trained_on and name not in SCORING:
        return open_chain(replace(request, set=kind.trained_on), name)
    if name in SCORING and not request.exp:
        model = request.model or _default_model(request, kind.trained_on or request.set)
        on_torch = find_model(model, kind.task)[1].get("training", {}).get("engine") == "torch"
        request = replace(request, model=model, engine=request.engine or ("torch" if on_torch else None))
    if not hasattr(kind, name):
        raise PoseboxError(f"the chain of {request.set} has no stage '{name}'")
    default = QUICK_ABLATIONS if (request.set, name) == ("market", "ablations") else DEFAULT_EXP
    if not request.experiment_file(kind.trained_on or request.set, default).exists():
        default = "fast"
    return kind(replace(request, exp=request.exp or default), source)


def plan(request: Request, chain: Chain, name: str) -> list[str]:
    """The stages that are still to run, in order. Says what they will cost."""
    goals, model = chain.goals(name), chain.request.model
    subject = f"the model in {model}; nothing is trained" if model else f"experiment {chain.request.exp}"
    if model and not request.model and model.parent == SHIPPED:
        subject = f"the shipped model, since you have not trained one with: make {model.name}-train"
    log.info("%s, %s. Engine: %s.", chain.source.title, subject, chain.engine)
    for stage in (stage for goal in goals for stage in goal.walk() if stage.done):
        stage.link()
    pending = list(dict.fromkeys(stage.name for goal in goals for stage in goal.walk(pending=True)))
    if "net" in pending:
        trainer = open_chain(chain.request, "net") if chain.trained_on else chain
        trainer.check()  # now, and not after hours of building its data
        trainer.announce_cost()
    if not pending:
        log.info("Up to date: %s", chain.home / name)
    if name == "ablations" and chain.task == "reid":  # its other stages are those of several experiments
        return pending[-1:]
    targets = SCORING if model else dir(type(chain))  # the other stages run within eval
    return [each for each in pending if each in targets]
