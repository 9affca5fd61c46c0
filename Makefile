# Every target installs what it needs under .env/. A new machine needs only make, python3 and pip.

JOBS ?= $(shell nproc)
BUILD_ENV := $(CURDIR)/.env/build
TEST_BIN := $(CURDIR)/.env/test/bin
BENCH_BIN := $(CURDIR)/.env/bench/bin
CMAKE := PATH="$(BUILD_ENV)/bin:$$PATH" cmake
CTEST := $(BUILD_ENV)/bin/ctest --output-on-failure --no-tests=error --parallel $(JOBS)
# How much of the engine's CUDA back end is built: see cmake/gpu_kernels.cmake. Some targets set
# their own value, and one on the command line, as in `make wheel GPU_KERNELS=none`, overrides all.
GPU_KERNELS = few
BIOME := cd src/report/html && $(CURDIR)/.env/lint/bin/biome
# From 1.29, ONNX Runtime's Linux builds send telemetry unless this is set.
export ORT_DISABLE_TELEMETRY := 1
BUILD = $(CMAKE) --build build/$(1) --parallel $(JOBS)
PYTEST := $(TEST_BIN)/python -m pytest -q
# CTest does not show GoogleTest's skips, so they are read from GoogleTest's own reports.
LIST_CPP_SKIPS = python3 tests/python/skips.py build/$(1)/test-reports
RUN_CPP_TESTS = rm -rf build/$(1)/test-reports \
  && GTEST_OUTPUT=json:$(CURDIR)/build/$(1)/test-reports/ $(CTEST) --test-dir build/$(1) $(2) \
  && $(LIST_CPP_SKIPS)

.PHONY: demo build test test-quick test-cpp test-python lint format check-all gpu-check wheel bench
.PHONY: fuzz clean test-other-pytorch test-slow test-arm analyze sanitize pack-wheel browser
.PHONY: build-env test-env lint-env bench-env configure cuda-doubles install-for-tests
.NOTPARALLEL:

demo: GPU_KERNELS = none
demo: configure
	$(call BUILD,release) --target layerprof_installed
	build/release/bin/layerprof run --demo

build: configure
	$(call BUILD,release)

# The C++ tests' skips are listed again, so that all skips are at the end of the output.
test: test-cpp test-python
	@$(call LIST_CPP_SKIPS,release)

# The C++ tests run beside the Python ones, which tests/python/quick_plugin.py chooses.
QUICK_SECONDS = 50
test-quick: build install-for-tests
	@($(call RUN_CPP_TESTS,release)) > build/cpp-tests.log 2>&1 & cpp=$$!; \
	  $(PYTEST) --quick=$(QUICK_SECONDS); python_status=$$?; \
	  wait $$cpp; cpp_status=$$?; cat build/cpp-tests.log; \
	  test $$python_status = 0 && test $$cpp_status = 0

test-cpp: build
	$(call RUN_CPP_TESTS,release)

test-python: install-for-tests cuda-doubles browser
	$(PYTEST)

test-slow: install-for-tests cuda-doubles browser
	$(PYTEST) -m slow

test-other-pytorch: pack-wheel
	set -e; for age in oldest newest; do \
	  python3 tools/make_env.py tests/environments/$$age-torch.yml .env/$$age-torch; \
	  PIP_ROOT_USER_ACTION=ignore .env/$$age-torch/bin/python -m pip install --quiet \
	    --force-reinstall --no-deps dist/layerprof-*.whl; \
	  .env/$$age-torch/bin/python -m pytest -q -k "not order_of_imports" \
	    $(foreach name,compile counts interface layers names script,tests/python/test_torch_$(name).py); \
	done

test-arm: build-env
	@python3 tools/make_env.py tests/environments/arm-tools.yml .env/arm-tools
	@python3 tools/make_env.py tests/environments/arm.yml .env/arm --platform linux-aarch64
	$(CMAKE) --preset arm
	$(call BUILD,arm) --target layerprof_ort_plugin
	tests/arm/run.sh

lint: configure lint-env test-env
	$(call BUILD,release) --target cuda_headers
	$(TEST_BIN)/ruff format --check .
	$(TEST_BIN)/ruff check .
	$(TEST_BIN)/mypy
	$(BIOME) ci --error-on-warnings
	python3 tools/lint_cpp.py

format: lint-env test-env
	$(TEST_BIN)/ruff format .
	$(BIOME) format --write
	python3 tools/lint_cpp.py --format

check-all: GPU_KERNELS = all
check-all: lint analyze sanitize test test-other-pytorch test-slow test-arm

analyze: configure lint-env
	python3 tools/lint_cpp.py --analyze

sanitize: build-env
	$(CMAKE) --preset asan
	$(call BUILD,asan)
	$(call RUN_CPP_TESTS,asan)
	$(CMAKE) --preset tsan
	$(call BUILD,tsan) --target cuda_test engine_test tune_test
	$(call RUN_CPP_TESTS,tsan,--tests-regex "^(cuda|engine|tune)$$")

# For a machine with a GPU. It builds nothing and fetches nothing: copy a wheel to dist/ first.
gpu-check:
	@python3 tests/gpu/check.py $(WHEEL)

# The wheel's one extension uses Python's stable ABI, so PYTHON=3.x makes no difference to it.
wheel: GPU_KERNELS = auto
wheel: pack-wheel

# The wheel is packed from the usual build folder, so that nothing is compiled twice.
pack-wheel: configure
	rm -f dist/layerprof-*.whl
	PATH="$(BUILD_ENV)/bin:$$PATH" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  python -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir dist \
	  --config-settings=build-dir=build/release \
	  --config-settings=cmake.define.LAYERPROF_GPU_KERNELS=$(GPU_KERNELS) .

bench: install-for-tests bench-env browser
	$(TEST_BIN)/python bench/wall_time.py
	$(TEST_BIN)/python bench/generation.py
	$(TEST_BIN)/python bench/true_shares.py
	$(TEST_BIN)/python bench/memory.py
	$(TEST_BIN)/python bench/graph_size.py
	$(TEST_BIN)/python bench/read_trace.py
	$(TEST_BIN)/python bench/compare_verdicts.py
	$(TEST_BIN)/python bench/noise.py
	$(TEST_BIN)/python bench/page.py
	$(TEST_BIN)/python bench/samples.py
	$(TEST_BIN)/python bench/torch_overhead.py
	$(TEST_BIN)/python bench/torch_table.py
	PIP_ROOT_USER_ACTION=ignore $(BENCH_BIN)/python -m pip install --quiet --force-reinstall \
	  --no-deps dist/layerprof-*.whl
	$(BENCH_BIN)/python bench/engine.py
	$(BENCH_BIN)/python bench/engine_layers.py
	$(BENCH_BIN)/python bench/engine_shapes.py
	$(BENCH_BIN)/python bench/engine_workloads.py
	$(BENCH_BIN)/python bench/engine_transformers.py
	$(BENCH_BIN)/python bench/engine_speech.py
	$(BENCH_BIN)/python bench/engine_memory.py
	$(BENCH_BIN)/python bench/engine_precision.py --threads 2
	@# Again as a processor with AVX2 alone would run them, if this one has more.
	set -e; if grep -q vnni /proc/cpuinfo && grep -q cpuid_fault /proc/cpuinfo; then \
	  $(BENCH_BIN)/python bench/engine_transformers.py --avx2; \
	  $(BENCH_BIN)/python bench/engine_precision.py --threads 2 --avx2; fi

fuzz: build-env
	@python3 tools/make_env.py tests/fuzz/environment.yml .env/fuzz
	$(CMAKE) --preset fuzz
	$(call BUILD,fuzz) --target fuzz_reader
	$(BUILD_ENV)/bin/python tests/fuzz/run.py $(FUZZ_FLAGS)

clean:
	rm -rf build dist

# Packing and installing the wheel is slow, so it is done only if what goes into it has changed.
WHEEL_INPUTS = build/release/bin build/release/lib python cmake CMakeLists.txt pyproject.toml \
  .env/test/.made-from
INSTALLED_STAMP = .env/test/.layerprof-installed
install-for-tests: configure test-env
	$(call BUILD,release) --target layerprof_installed
	@test -f $(INSTALLED_STAMP) && test -f dist/layerprof-*.whl \
	  && test -z "$$(find $(WHEEL_INPUTS) dist -name __pycache__ -prune \
	    -o -newer $(INSTALLED_STAMP) -print)" \
	  || { $(MAKE) --no-print-directory pack-wheel GPU_KERNELS=$(GPU_KERNELS) \
	    && PIP_ROOT_USER_ACTION=ignore $(TEST_BIN)/python -m pip install --quiet --force-reinstall \
	      --no-deps dist/layerprof-*.whl \
	    && touch $(INSTALLED_STAMP); }

browser: test-env
	@tools/install_chromium.sh > /dev/null

cuda-doubles: configure
	$(call BUILD,release) --target cuda_doubles

configure: build-env
	@test -f build/release/build.ninja \
	  && grep -qx "LAYERPROF_GPU_KERNELS:STRING=$(GPU_KERNELS)" build/release/CMakeCache.txt \
	  || $(CMAKE) --preset release -DLAYERPROF_GPU_KERNELS=$(GPU_KERNELS)

build-env:
	@python3 tools/make_env.py environment.yml .env/build

test-env:
	@python3 tools/make_env.py tests/environment.yml .env/test

lint-env:
	@python3 tools/make_env.py tools/lint-environment.yml .env/lint

# llama.cpp is compiled here, since a ready-made build would lack this processor's instructions.
bench-env: build-env
	@python3 tools/make_env.py bench/environment.yml .env/bench
	@compiler=$$(echo $(BUILD_ENV)/bin/*-conda-linux-gnu-gcc); \
	  PATH="$(BUILD_ENV)/bin:$$PATH" CC=$$compiler CXX=$${compiler%cc}++ PIP_ROOT_USER_ACTION=ignore \
	  CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) CMAKE_ARGS="-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF" \
	  $(BENCH_BIN)/python -m pip install --quiet --no-cache-dir --no-binary llama-cpp-python \
	    "llama-cpp-python>=0.3.16,<0.4"
