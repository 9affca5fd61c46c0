#!/usr/bin/env bash
# Runs the engine's tests in ONNX Runtime for Arm, under QEMU. `make test-arm` builds the plugin first.
# Arguments replace the list of tests. QEMU_CPU=cortex-a72 is a processor with no dot products.
set -euo pipefail
cd "$(dirname "$0")/../.."
packages=$PWD/.env/arm/wheels
if [ ! -d "$packages" ]; then
  PIP_ROOT_USER_ACTION=ignore .env/build/bin/python -m pip install --quiet --no-compile \
    --target "$packages" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --python-version 3.13 --only-binary :all: "onnxruntime>=1.24.2,<1.25" "onnx>=1.22,<1.23" \
    "pytest>=8,<10" sympy
fi
rm -rf "$packages/layerprof"
cp -r python/layerprof "$packages"
mkdir -p "$packages/layerprof/_native/lib"
cp build/arm/lib/liblayerprof_ort_plugin.so "$packages/layerprof/_native/lib"

if [ $# = 0 ]; then
  set -- tests/python/test_engine_{attention*,edge_cases,operators,products,speech,standard}.py
fi
export QEMU_CPU=${QEMU_CPU:-neoverse-n1} PYTHONPATH=$packages
exec .env/arm-tools/bin/qemu-execve-aarch64 -L .env/arm-tools/aarch64-conda-linux-gnu/sysroot \
  .env/arm/bin/python3.13 -m pytest -q --tb=short -p no:cacheprovider -k "not cuda and not pytorch" "$@"
