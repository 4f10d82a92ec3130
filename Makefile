# The steps of both papers. `make help` lists the targets and variables; docs/running.md explains them.

.DEFAULT_GOAL := help
.NOTPARALLEL:  # each step already uses every core
MAKEFLAGS += --no-print-directory --no-builtin-rules

ifndef PYTHON
PYTHON := .venv/bin/python
READY := .venv/installed
endif
OUTPUT ?= output

# Make exports the variables of its command line, and the tools read them from the environment.
# So a user's path never passes through a shell or a rule.
export OUTPUT
RUN = PYTHONPATH="python$${PYTHONPATH:+:$$PYTHONPATH}" "$(PYTHON)"

define HELP
Start here
  make demo                    both papers on generated data, and a search of a generated video, in a few minutes
  make test                    the tests (make lint: ruff and mypy)
  make bench                   time each feature beside its peer (bench-stages), and the engines (bench-engines)
  make gpu-check               check a GPU against the CPU, and time each net on it
  make reproduce               both papers' own recipes at their full schedules, for a GPU
  make setup                   make .venv; the other targets do this when they need it

Pose (EXP: paper, fast, and on LSP paper-short and small)
  make lsp-train               lsp-types > lsp-patches or lsp-weights > lsp-net > lsp-ssvm > lsp-model
  make lsp-eval                lsp-test-poses > strict PCP and PDJ; without EXP, of the shipped model
  make lsp-ablations           the paper's Table 4, from one net
  make flic-train flic-eval    the same steps on FLIC
  make buffy-eval              a FLIC model on Buffy
  make own-train own-eval      your own labels and skeleton, named in the file that `posebox new-experiment own NAME` writes

Everyone in a photo, beyond the papers
  make people-train people-eval
                               the detector
  make body-train body-eval    the first paper's graph for a person in a box, with joints that may be absent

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
  SET="key=value ..."          settings in place of the experiment's, for this run
  SEEDS=n                      train with n seeds, and give the mean and its spread
  ENGINE=caffe|torch|onnx      what runs the nets (the experiment's choice); onnx only scores
  DEVICE=cpu|cuda|cuda:1       where they run (the best that works)
  PRECISION=float32|int8       of scoring (float32)
  TORCHRUN="options"           share training, poses and features among processes, as in --nproc-per-node=4
  ITERS=n                      a shorter schedule, with its steps scaled to match
  LIMIT=n                      a seeded subset of n images; the result is labelled partial
  MODEL=folder                 evaluate this model, or a shipped one by its name; train nothing
  KEEP=yes|no                  whether to keep a trained net whose code has changed since
  MINUTES=n                    pause after n minutes; the same command carries on
  EXTRAS=all                   further rows: any of kissme,multi-query,re-ranking
  SPLITS=n                     how many of CUHK03's 20 splits to train and score (1)
  FUSE=features.h5             another descriptor to fuse on VIPeR
  LSP= LSPET= INRIA= FLIC= BUFFY= STANFORD40= INRIA_PEOPLE= FOOTAGE= MARKET= MARKET_JOINTS= CUHK03= VIPER=
                               a data set's folder or archive (default: in data/)
  OUTPUT=folder                where everything is written (output)
  PEERS=folder                 other projects' models, for make bench to time beside ours
  DETECTOR=folder BODY=folder  for make bench to measure in place of the shipped people and body
  CAFFE_PYTHON=python          your own pycaffe, in place of the packaged one
  PYTHON=python                your own environment, in place of .venv
endef

.PHONY: help setup demo test lint bench bench-stages bench-engines gpu-check reproduce FORCE
help:
	@: $(info $(HELP))

# ---- Set-up

setup: .venv/installed

PYTHON_VERSION := $(shell cat .python-version)

.venv/installed: pyproject.toml .python-version
	@python$(PYTHON_VERSION) -V >/dev/null 2>&1 || { echo "error: python$(PYTHON_VERSION) is missing. Install Python $(PYTHON_VERSION)."; exit 1; }
	@python$(PYTHON_VERSION) -c 'import ensurepip' 2>/dev/null || \
	    { echo "error: python$(PYTHON_VERSION) has no venv module. On Debian and Ubuntu, install python$(PYTHON_VERSION)-venv."; exit 1; }
	@command -v $(firstword $(CXX)) >/dev/null || \
	    { echo "error: a C++ compiler ($(CXX)) is missing; liblinear builds from source. Install g++."; exit 1; }
	.venv/bin/python -V 2>/dev/null | grep -qF ' $(PYTHON_VERSION).' || python$(PYTHON_VERSION) -m venv --clear .venv
	.venv/bin/python -m pip install --editable '.[train,dev]'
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

# ---- Steps
# A target is a data set and a step, as in lsp-types. Its tool first runs whatever the step reads that is missing.
# A step's folder is named by a fingerprint of its inputs and its code, so the times of files play no part.

STEP = $(RUN) $(if $(TORCHRUN),-m torch.distributed.run $(TORCHRUN))

%-types:       $(READY) FORCE ; @$(STEP) tools/learn_types.py $*
%-patches:     $(READY) FORCE ; @$(STEP) tools/build_patches.py $*
%-weights:     $(READY) FORCE ; @$(STEP) tools/import_weights.py $*
%-train-poses: $(READY) FORCE ; @$(STEP) tools/estimate_train_poses.py $*
%-triplets:    $(READY) FORCE ; @$(STEP) tools/build_triplets.py $*
%-net:         $(READY) FORCE ; @$(STEP) tools/train_net.py $*
%-ssvm:        $(READY) FORCE ; @$(STEP) tools/fit_ssvm.py $*
%-model:       $(READY) FORCE ; @$(STEP) tools/pack_model.py $*
%-train:       $(READY) FORCE ; @$(STEP) tools/train_model.py $*
%-test-poses:  $(READY) FORCE ; @$(STEP) tools/estimate_test_poses.py $*
%-features:    $(READY) FORCE ; @$(STEP) tools/extract_features.py $*
%-eval:        $(READY) FORCE ; @$(STEP) tools/evaluate_model.py $*
%-ablations:   $(READY) FORCE ; @$(STEP) tools/ablate_model.py $*

reproduce: $(READY)
	@$(STEP) tools/reproduce.py

# ---- The demo

demo: $(READY)
	@$(RUN) tools/generate_demo.py "$$OUTPUT/demo-data"
	@$(MAKE) demo-pose-eval demo-reid-eval demo-people-eval demo-body-eval EXP=tiny DATA="$$OUTPUT/demo-data" ITERS= LIMIT= MODEL= SET= SEEDS=
	@$(RUN) tools/check_demo.py "$$OUTPUT"
