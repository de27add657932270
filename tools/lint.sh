#!/usr/bin/env bash
# Checks the format and the style of the named files, or of all code. It needs
# the build that tools/setup.sh makes.
set -euo pipefail
files=()
(($# == 0)) || mapfile -t files < <(realpath -- "$@")
cd "$(dirname "$0")/.."
export PATH=$PWD/build/venv/bin:$PATH
(($#)) || mapfile -t files < <(find cmake include lib python test tools -type f)

sources=() headers=() scripts=()
for file in "${files[@]}"; do
  case $file in
  *.cpp) sources+=("$file") ;;
  *.h) headers+=("$file") ;;
  *.py | *.pyi) scripts+=("$file") ;;
  esac
done

# Headers are checked through the sources that include them. A source that has
# passed is skipped until it, a header or a setting changes.
settings=$(find .clang-tidy cmake include lib python test tools -type f \
  \( -name '*.h' -o -name '*.td' -o -name '*.cmake' -o -name .clang-tidy \) -print0 |
  sort -z | xargs -0 cat | sha256sum)
tidy() {
  local passed
  passed=build/tidy/$(cat - "$1" <<<"$settings" | sha256sum | cut -c -64)
  [[ -e $passed ]] || { clang-tidy-22 -p build --quiet "$1" && touch "$passed"; }
}
export settings
export -f tidy

status=0
if ((${#sources[@]} + ${#headers[@]})); then
  clang-format-22 --dry-run -Werror "${sources[@]}" "${headers[@]}" || status=1
fi
if ((${#sources[@]})); then
  mkdir -p build/tidy
  printf '%s\0' "${sources[@]}" | xargs -0 -n 1 -P "$(nproc)" bash -c 'tidy "$1"' _ || status=1
fi
if ((${#scripts[@]})); then
  ruff format --check --force-exclude "${scripts[@]}" || status=1
  ruff check --force-exclude "${scripts[@]}" || status=1
  # pyproject.toml says which files have their types checked.
  mypy --strict || status=1
fi
exit $status
