PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
INSTALL ?= $(BIN)/python -m pip install
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all

.PHONY: install demo test test-all lint sanitize bench accelerators cuda tpu

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt $(wildcard core/native/* core/native/*/*)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) --quiet --constraint constraints.txt --editable ".[quadcopter,lm,inspect,dev]"
	touch $@

demo: install
	$(BIN)/safegap run lipschitz --preset paper --out runs/demo

test: install
	$(PYTEST)

test-all: install
	SAFEGAP_TEST_CHECKPOINT=1 $(PYTEST) --slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

# Needs GCC. An instruction set that the processor lacks falls back to the next: see pytest's header.
sanitize: install
	CXXFLAGS="$(SANITIZERS)" SAFEGAP_REQUIRE_NATIVE=1 \
	  $(INSTALL) --quiet --no-deps --upgrade --target build/sanitized .
	for isa in baseline avx2 avx512; do \
	  SAFEGAP_ISA=$$isa SAFEGAP_REQUIRE_NATIVE=1 ASAN_OPTIONS=detect_leaks=0 \
	  LD_PRELOAD="$$(c++ -print-file-name=libasan.so) $$(c++ -print-file-name=libstdc++.so)" \
	  $(BIN)/pytest --slow --capture=sys --kernel build/sanitized/safegap/_control/kernel.bin \
	    tests/core/control/test_kernel.py || exit 1; \
	done

bench: install
	$(INSTALL) --quiet --constraint constraints.txt contrax || echo "skipping contrax"
	$(BIN)/python benchmarks/solvers.py
	$(BIN)/python benchmarks/synthesis.py
	$(BIN)/python benchmarks/reference_cases.py
	$(BIN)/python benchmarks/accuracy.py

# These compile for devices that need not be there. Each compiler stays in a folder of its own, where
# JAX finds it only for that command.
accelerators: cuda tpu

cuda: install build/cuda
	PYTHONPATH=build/cuda $(BIN)/python benchmarks/accelerators/cuda.py $(CUDA_FLAGS)

tpu: install build/tpu
	TPU_SKIP_MDS_QUERY=1 PYTHONPATH=build/tpu $(BIN)/python benchmarks/accelerators/tpu.py

build/cuda: | install
	$(INSTALL) --quiet --no-deps --target $@.partial $(foreach x,cuda-nvrtc nvjitlink cuda-nvdisasm,"nvidia-$(x)==13.5.*")
	mv $@.partial $@

build/tpu: | install
	$(INSTALL) --quiet --no-deps --target $@.partial "libtpu==0.0.42.*"
	mv $@.partial $@
