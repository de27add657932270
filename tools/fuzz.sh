#!/usr/bin/env bash
# Usage: tools/fuzz.sh [SECONDS [FUZZER...]]
# Runs each fuzzer in test/Fuzz, or those named, for ten minutes or for that long.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1-600}
fuzzers=("${@:2}")
((${#fuzzers[@]})) || mapfile -t fuzzers < <(basename -s .cpp test/Fuzz/*.cpp)

source tools/sanitized-build.sh
cmake --build $build --target "${fuzzers[@]/#/Fuzz}"

status=0
for name in "${fuzzers[@]}"; do
  # Later runs go on from this corpus. An input that fails is saved beside it.
  corpus=$build/fuzz/$name
  mkdir -p "$corpus"
  "$build/test/Fuzz/Fuzz$name" "$corpus" "test/Fuzz/Inputs/$name" -dict="test/Fuzz/Inputs/$name.dict" \
    -artifact_prefix="$corpus-" -max_total_time="$seconds" -timeout=10 -verbosity=0 \
    -print_funcs=0 -print_final_stats=1 || status=1
done
exit $status
