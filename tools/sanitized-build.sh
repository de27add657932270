# Sourced by sanitize.sh and fuzz.sh: configures $build, and sets the sanitizers' options.
# shellcheck shell=bash

build=build-sanitize
tools/setup.sh --sanitizers
[[ -f $build/build.ninja ]] ||
  cmake -S . -B $build -G Ninja -DQGEMM_SANITIZE=ON -DPython3_EXECUTABLE=/usr/bin/python3

# LLVM's allocator poisons its slabs in code that we compile, and Debian's code does not undo that.
export ASAN_OPTIONS=allow_user_poisoning=0
# Tests ask for more memory than there is. A report must not look like a failed check.
ASAN_OPTIONS+=:allocator_may_return_null=1:exitcode=99
export UBSAN_OPTIONS=print_stacktrace=1:exitcode=99
export ASAN_SYMBOLIZER_PATH=/usr/lib/llvm-22/bin/llvm-symbolizer
