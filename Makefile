PYTHON ?= python3
BIN := .venv/bin
# The further environments, for other versions of Python and of the frameworks.
ENVS ?= build

# A Python of this version, under pyenv or else on the PATH.
find_python = $(lastword python$(1) $(wildcard $(HOME)/.pyenv/versions/$(1).*/bin/python$(1)))
OLDEST_PYTHON ?= $(call find_python,3.10)
FLOORS = $(ENVS)/floors/bin/python
TORCHAUDIO = $(ENVS)/torchaudio/bin/python

# CXXFLAGS is for our code, and may hold -Werror. Other packages must be built without it.
PIP = CXXFLAGS= $(BIN)/python -m pip install --quiet

.PHONY: help build demo test test-all test-floors bench docs wheels test-wheels lint clean
.PRECIOUS: .venv/.group-%

help:  ## List the targets
	@grep -hE '^[a-z-]+:.*##' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 16

build: .venv/.installed  ## Set up .venv and build the native library
	@$(BIN)/python native/recipe.py

demo: build .venv/.group-demo  ## Train a recogniser of handwritten digits
	$(BIN)/python examples/digits.py $(ARGS)

test: build .venv/.group-test  ## Run the tests that need no framework or GPU
	$(BIN)/python -m pytest $(ARGS)

test-all: .venv/.group-frameworks  ## Run every test: with the frameworks, the slow ones and the GPU's
	$(MAKE) test ARGS="--slow $(ARGS)"
	$(MAKE) test-gpu-sim

test-floors: build  ## Test the drop-ins on the oldest versions; needs OLDEST_PYTHON (python3.10)
	$(OLDEST_PYTHON) -m venv $(ENVS)/floors
	$(FLOORS) -m pip install --quiet "pip>=25.1"
	$(FLOORS) -m pip install --quiet --no-compile --group floors
	$(FLOORS) -m pytest tests/torch tests/jax tests/released tests/core tests/scoring \
	  tests/text/test_numbers.py tests/text/test_spelling.py \
	  tests/test_paddle.py tests/test_drop_in_contract.py tests/test_contract.py $(ARGS)

# The peers that lack wheels for some platforms come last, so that the rest is measured there too.
bench: build .venv/.group-bench  ## Measure every figure of docs/performance.md
	$(BIN)/python -m benchmarks.peers --chart build/speed.png $(ARGS)
	$(BIN)/python -m benchmarks.peers --off-list $(ARGS)
	$(BIN)/python -m benchmarks.training $(ARGS)
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.overhead $(ARGS)
	$(BIN)/python -m benchmarks.variations $(ARGS)
	$(BIN)/python -m benchmarks.text_alignment $(ARGS)
	$(BIN)/python -m benchmarks.word_boundaries --model nvidia/parakeet-ctc-0.6b
	$(BIN)/python -m benchmarks.long_alignment $(ARGS)
	$(BIN)/python -m benchmarks.recordings
	$(BIN)/python -m benchmarks.speech_models
	$(BIN)/python -m benchmarks.speech_models --model nvidia/parakeet-ctc-0.6b
	$(BIN)/python -m benchmarks.scaling $(ARGS)
	$(BIN)/python -m benchmarks.linear $(ARGS)
	$(BIN)/python -m benchmarks.label_graphs $(ARGS)
	$(BIN)/python -m benchmarks.scoring $(ARGS)
	$(BIN)/python -m benchmarks.second_derivative $(ARGS)
	$(MAKE) .venv/.group-decoders
	$(BIN)/python -m benchmarks.decoding $(ARGS)
	$(PYTHON) -m venv $(ENVS)/torchaudio
	$(TORCHAUDIO) -m pip install --quiet "pip>=25.1"
	$(TORCHAUDIO) -m pip install --quiet --no-compile --group torchaudio
	$(TORCHAUDIO) -m benchmarks.alignment $(ARGS)

docs: .venv/.group-docs  ## Build the manual and the API reference into build/site, strictly
	$(BIN)/mkdocs build --strict --quiet

wheels: .venv/.group-wheels  ## Build the wheels for Linux, Windows and macOS into dist/
	$(BIN)/python -m tools.wheels

test-wheels: build wheels  ## Build the wheels and run them under qemu and Wine
	CTC_OP_ENVS=$(abspath $(ENVS)) $(BIN)/python -m pytest tests/wheels/check_wheels.py $(ARGS)

lint: .venv/.group-lint  ## Run ruff, mypy, clang-format, and the C++ build with warnings as errors
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	find . \( -name .venv -o -name build -o -name ctc_op \) -prune -o -type f \
	  \( -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh' \) -print \
	  | xargs $(BIN)/clang-format --dry-run --Werror
	CXXFLAGS="$(filter-out -Werror,$(CXXFLAGS)) -Werror" $(BIN)/python native/recipe.py

clean:  ## Remove what was built, but not .venv
	rm -rf build dist ctc_op/lib ctc_op/include ctc_op/_core/_binding.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable . $$($(BIN)/python native/recipe.py --requirements)
	@touch $@

include gpu.mk

# pyctcdecode would downgrade NumPy, so it is installed without its requirements.
PYCTCDECODE = pyctcdecode==0.5.0 pygtrie
# The benchmark needs one file of ESPnet's, which runs on any Python and needs only PyTorch.
ESPNET = --ignore-requires-python espnet==202611

# One of pyproject.toml's dependency groups.
.venv/.group-%: .venv/.installed
	$(PIP) --group $*
	$(if $(filter frameworks bench,$*),$(PIP) --no-deps $(PYCTCDECODE))
	$(if $(filter bench,$*),$(PIP) --no-deps $(ESPNET))
	@touch $@
