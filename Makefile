# The chain of stages. `make help` lists the targets and variables; docs/running.md explains them.

.DEFAULT_GOAL := help
.NOTPARALLEL:  # each stage already uses every core
MAKEFLAGS += --no-print-directory --no-builtin-rules

ifndef PYTHON
PYTHON := .venv/bin/python
READY := .venv/installed
endif
OUTPUT ?= output

# The tools read these from the environment, so a user's path never passes through a shell or a rule.
export EXP ENGINE ITERS LIMIT MODEL LSP LSPET INRIA FLIC BUFFY MARKET MARKET_JOINTS CUHK03 VIPER CROPS
export SPLITS EXTRAS FUSE DATA OUTPUT EXPERIMENTS CAFFE_PYTHON
RUN = PYTHONPATH="python$${PYTHONPATH:+:$$PYTHONPATH}" "$(PYTHON)"

define HELP
Start here
  make demo                    both papers on generated data, in a few minutes
  make test                    the tests (make lint: ruff and mypy)
  make bench                   time each stage beside its peer (bench-stages), and the engines (bench-engines)
  make gpu-check               check a GPU against the CPU, and time each net on it
  make setup                   make .venv; the other targets do this when they need it

Pose (EXP: paper, fast, and on LSP small)
  make lsp-train               lsp-types > lsp-patches or lsp-weights > lsp-net > lsp-ssvm > lsp-model
  make lsp-eval                lsp-test-poses > strict PCP and PDJ; without EXP, of the shipped model
  make lsp-ablations           the paper's Table 4, from one net
  make flic-train flic-eval    the same stages on FLIC
  make buffy-eval              a FLIC model on Buffy
  make own-train own-eval      your own labels and skeleton, named in experiments/own/EXP.toml

Re-identification (EXP: paper, fast, light, and more in experiments/market/)
  make market-train            market-weights, market-train-poses > market-triplets > market-net > market-model
  make market-eval             market-test-poses > market-features > CMC and mAP; without EXP, of the shipped model
  make market-ablations        the paper's Table 1 and Figures 7 to 9, on the light net unless EXP is given
  make viper-eval              a Market model on VIPeR: alone, with Mirror and MFA, and fused with LOMO
  make cuhk03-train cuhk03-eval
  make own-reid-train own-reid-eval CROPS=path
                               your own crops: a folder for each person, or a CSV of path, person, camera
  make pedestrian-train pedestrian-eval
                               the pose model that gives the crops their joints

Your own ablation
  posebox new-experiment market/light mine; edit experiments/market/mine/net.prototxt; make market-eval EXP=mine

Variables
  EXP=name                     the experiment (paper). With it, an -eval target trains what is missing
  ENGINE=caffe|torch           what runs the nets (the experiment's choice)
  TORCHRUN="options"           share training, poses and features among processes, as in --nproc-per-node=4
  ITERS=n                      a shorter schedule, with its steps scaled to match
  LIMIT=n                      a seeded subset of n images; the result is labelled partial
  MODEL=folder                 evaluate this model, or a shipped one by its name; train nothing
  EXTRAS=all                   further rows: any of kissme,multi-query,re-ranking
  SPLITS=n                     how many of CUHK03's 20 splits to train and score (1)
  FUSE=features.h5             another descriptor to fuse on VIPeR
  LSP= LSPET= INRIA= FLIC= BUFFY= MARKET= MARKET_JOINTS= CUHK03= VIPER=
                               a data set's folder or archive (default: in data/)
  OUTPUT=folder                where everything is written (output)
  CAFFE_PYTHON=python          your own pycaffe, in place of the packaged one
  PYTHON=python                your own environment, in place of .venv
endef

.PHONY: help setup demo test lint bench bench-stages bench-engines gpu-check
help:
	@: $(info $(HELP))

# ---- Set-up

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@command -v python3 >/dev/null || { echo "error: python3 is missing. Install Python 3.11 or newer."; exit 1; }
	@python3 -c 'import sys; sys.exit(sys.version_info < (3, 11, 4))' || \
	    { echo "error: Python 3.11.4 or newer is needed, and python3 is $$(python3 -V)."; exit 1; }
	@python3 -c 'import ensurepip' 2>/dev/null || \
	    { echo "error: python3 has no venv module. On Debian and Ubuntu, install python3-venv."; exit 1; }
	@command -v $(firstword $(CXX)) >/dev/null || \
	    { echo "error: a C++ compiler ($(CXX)) is missing; liblinear builds from source. Install g++."; exit 1; }
	python3 -m venv .venv
	.venv/bin/python -m pip install --constraint constraints.txt --editable '.[dev]'
	@touch $@

test: $(READY)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(RUN) -m pytest --numprocesses=2 --dist=loadfile

lint: $(READY)
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy

bench:
	@$(MAKE) --keep-going bench-stages bench-engines

bench-stages bench-engines: bench-%: $(READY)
	@$(RUN) bench/time_$*.py --out "$$OUTPUT"

gpu-check: $(READY)
	@$(RUN) bench/check_gpu.py

# ---- Stages
# A stage's folder is named by a fingerprint of all that it reads. plan_stages.py lists the stages whose
# folders are missing, in order, and only their tools run. Times of files play no part.

tool.types       := learn_types
tool.patches     := build_patches
tool.weights     := import_weights
tool.train_poses := estimate_train_poses
tool.triplets    := build_triplets
tool.net         := train_net
tool.ssvm        := fit_ssvm
tool.model       := pack_model
tool.test_poses  := estimate_test_poses
tool.features    := extract_features
tool.eval        := evaluate_model
tool.ablations   := ablate_model

# The stages that several processes can share.
launcher = $(if $(TORCHRUN),$(if $(filter net train_poses test_poses features,$1),-m torch.distributed.run $(TORCHRUN)))

POSE_STAGES := weights types patches net ssvm model test_poses eval ablations
REID_STAGES := weights train_poses triplets net model test_poses features eval ablations

run-%:
	@$(RUN) $(call launcher,$*) tools/$(tool.$*).py $(SET)

# The target for stage $2 of set $1. Evaluation always ends in its tool, which prints the table.
define stage
.PHONY: $1-$(subst _,-,$2)
$1-$(subst _,-,$2): $$(READY)
	@pending=$$$$($$(RUN) tools/plan_stages.py $1 $2) || exit; \
	for stage in $$$${pending:-$(filter eval ablations,$2)}; do $$(MAKE) SET=$1 run-$$$$stage || exit; done
endef
chain = $(foreach name,$2,$(eval $(call stage,$1,$(name)))) $(eval .PHONY: $1-train) $(eval $1-train: $1-model)

$(call chain,lsp,$(POSE_STAGES))
$(call chain,flic,$(POSE_STAGES))
$(call chain,own,$(POSE_STAGES))
$(call chain,pedestrian,$(filter-out patches ablations,$(POSE_STAGES)))
$(call chain,buffy,model test_poses eval)
$(call chain,market,$(REID_STAGES))
$(call chain,cuhk03,$(REID_STAGES))
$(call chain,own-reid,$(REID_STAGES))
$(call chain,viper,model test_poses features eval)
$(call chain,demo-pose,$(POSE_STAGES))
$(call chain,demo-reid,$(REID_STAGES))

# ---- The demo

demo: $(READY)
	@$(RUN) tools/generate_demo.py "$$OUTPUT/demo-data"
	@$(MAKE) demo-pose-eval demo-reid-eval EXP=tiny DATA="$$OUTPUT/demo-data" ITERS= LIMIT= MODEL=
	@$(RUN) tools/check_demo.py "$$OUTPUT"
