#!/usr/bin/env bash
# Usage: tools/sanitize.sh [PYTEST ARGUMENT...]
# Builds in build-sanitize/, and runs the tests under ASan and UBSan.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/sanitized-build.sh
cmake --build $build --parallel "$(nproc)"

# The tests find these beside the build, and beside the Python extension.
ln -sfn ../build/venv $build/venv
ln -sfn ../../bin $build/python/qgemm/bin
for entry in python/qgemm/*; do
  [[ $entry == *.so ]] || ln -sfn "$PWD/$entry" "$build/$entry"
done

export PATH=$PWD/$build/bin:$PWD/build/venv/bin:$PATH
export QGEMM_CACHE_DIR=/dev/null QGEMM_TUNING_FILE=
# Stock MLIR tools load our plugin and our runtime, and so ASan, late.
ASAN_OPTIONS+=:verify_asan_link_order=0

status=0
/usr/lib/llvm-22/bin/lit -sv $build/test || status=1
# Surviving a fatal error in LLVM leaks that compilation, by design.
unit=("$build/test/Unit/QGemmUnitTests" --gtest_brief=1) leaky='CodeGen.Survives*'
"${unit[@]}" --gtest_filter="-$leaky" || status=1
ASAN_OPTIONS+=:detect_leaks=0 "${unit[@]}" --gtest_filter="$leaky" || status=1
# Python leaves much unfreed at exit. Its own allocator would hide a use of a freed object.
ASAN_OPTIONS+=:detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH=$PWD/$build/python \
  LD_PRELOAD=$(clang-22 -print-file-name=libclang_rt.asan-x86_64.so) \
  python -m pytest -q --capture=sys "${@-test/Python}" || status=1
exit $status
