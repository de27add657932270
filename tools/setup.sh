#!/usr/bin/env bash
# Installs whatever a Debian 12 machine lacks, and builds everything in build/.
# With --tests it also installs what only the tests need: PyTorch and its kin, 6 GB.
# With --sanitizers it installs their runtimes, and builds nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

groups=(--group dev)
[[ ${1-} != --tests ]] || groups+=(--group test)

packages=(
  ca-certificates clang-22 clang-format-22 clang-tidy-22 cmake libclang-22-dev libdlpack-dev
  libgtest-dev libmlir-22-dev libzstd-dev lld-22 llvm-22-dev llvm-22-tools mlir-22-tools
  ninja-build python3-dev python3-venv zlib1g-dev
)
[[ ${1-} != --tests ]] ||
  packages+=(binutils-aarch64-linux-gnu libstdc++-12-dev-arm64-cross qemu-user)
[[ ${1-} != --sanitizers ]] || packages+=(libclang-rt-22-dev)

install_debian_packages() {
  local missing=() sudo=()
  for package in "${packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y --no-install-recommends "${missing[@]}"
}

make_environment() {
  [[ -x build/venv/bin/pip ]] || /usr/bin/python3 -m venv build/venv
  local python=build/venv/bin/python site
  # uv downloads and unpacks in parallel, which for PyTorch saves minutes.
  $python -m pip install --quiet uv
  $python -m uv pip install --quiet --python $python -r pyproject.toml "${groups[@]}"

  # The package is imported from its sources, so an edit needs no reinstall.
  site=$($python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  echo "$PWD/python" >"$site/qgemm.pth"

  # With ptxas, the tests catch register spills without a GPU.
  if ! command -v ptxas >/dev/null && [[ ! -x build/venv/bin/ptxas ]]; then
    $python -m pip install --quiet --no-deps 'nvidia-cuda-nvcc==13.0.*'
    ln -sf "$site/nvidia/cu13/bin/ptxas" build/venv/bin/ptxas
  fi
}

install_debian_packages
make_environment
[[ ${1-} != --sanitizers ]] || exit 0
[[ ${1-} != --tests ]] || tools/llama.sh fetch
[[ -f build/CMakeCache.txt && -f build/build.ninja ]] ||
  cmake -S . -B build -G Ninja -DPython3_EXECUTABLE=/usr/bin/python3
cmake --build build --parallel "$(nproc)"
