.PHONY: test-gpu-sim gpu-wheels rehearse-gpu

test-gpu-sim: .venv/.group-test  ## Run the GPU tests on a simulated driver; needs no GPU
	CTC_OP_NEEDS_GPU=1 $(BIN)/python -m tests.gpu.simulate -m pytest -m gpu \
	  tests/gpu tests/torch/test_on_gpu.py tests/jax/test_cuda.py $(ARGS)

# What the GPU's machine has. Its Python need not be the one that made .venv, and it has no cffi.
GPU_PYTHON ?= $(call find_python,3.12)
GPU_PACKAGES ?= torch==2.11.0 jax==0.11.2 numpy==2.5.2 optax pytest hypothesis
GPU_TAG = $(shell $(GPU_PYTHON) -c 'import sys; print(sys.implementation.cache_tag)')
GPU_BUILDER = $(ENVS)/gpu-$(GPU_TAG)/bin/python
REHEARSAL = $(ENVS)/rehearsal-$(GPU_TAG)/bin/python

gpu-wheels:  ## Gather in build/gpu-wheels what tools/check-gpu installs offline
	$(GPU_PYTHON) -m venv $(ENVS)/gpu-$(GPU_TAG)
	$(GPU_BUILDER) -m pip download --quiet --dest build/gpu-wheels numpy cffi ml_dtypes pytest
	$(GPU_BUILDER) -m tests.gpu.toolkit build/gpu-wheels

rehearse-gpu: gpu-wheels  ## Run tools/check-gpu on the simulated driver, with a GPU machine's versions
	$(GPU_PYTHON) -m venv $(ENVS)/rehearsal-$(GPU_TAG)
	$(REHEARSAL) -m pip install --quiet --no-compile $(GPU_PACKAGES)
	$(GPU_BUILDER) -c 'from tests.gpu.simulate import build_stand_in; build_stand_in()'
	rm -rf build/check-gpu
	NVCC=$$($(GPU_BUILDER) -c 'from tests.gpu.toolkit import nvcc; print(nvcc())') PYTHONPATH= \
	  LD_LIBRARY_PATH=$(CURDIR)/build/stand_in $(REHEARSAL) tools/check-gpu --rehearse $(ARGS)
