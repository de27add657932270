"""Runs the .mlir and .test files under test/ with the tools that were built."""

# ruff: noqa: F821  (lit supplies `config`)

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import lit.formats


def quote(path: Path) -> str:
    return shlex.quote(str(path))


source = Path(config.qgemm_source_dir)
build = Path(config.qgemm_build_dir)

config.name = "qgemm"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Hosts", "Inputs", "Python", "Unit"]
config.test_source_root = str(source / "test")
config.test_exec_root = str(build / "test")

tool_folders = [build / "bin", config.llvm_tools_dir, build / "venv" / "bin"]
path = os.pathsep.join([*map(str, tool_folders), os.environ["PATH"]])
config.environment["PATH"] = path

# lit clears the environment. These say how to reach the GPU and the model hub.
kept = re.compile(r"HOME|XDG_CACHE_HOME|(CUDA|HF|SSL_CERT)_.*|.*_(PROXY|CA_BUNDLE)", re.IGNORECASE)
config.environment.update({k: v for k, v in os.environ.items() if kept.fullmatch(k)})

if config.sanitizer_flags:
    config.available_features.add("sanitizers")
    kept = re.compile(r"(A|UB)SAN_.*")
    config.environment.update({k: v for k, v in os.environ.items() if kept.fullmatch(k)})

# Nothing can be written there, so no test meets another's cache, or the user's.
config.environment["QGEMM_CACHE_DIR"] = os.devnull

mock_cuda = build / "test" / "Unit" / "MockCuda"
in_host = source / "test" / "Inputs" / "run_in_host.py"
config.substitutions += [
    ("%cc", f"clang-22 -std=c99 -pedantic -Wall -Wextra -Werror {config.sanitizer_flags}"),
    ("%examples", quote(source / "docs" / "examples")),
    ("%python", quote(build / "venv" / "bin" / "python")),
    # `%exits 2 COMMAND` succeeds if COMMAND exits with exactly that status.
    ("%exits", """bash -c '"$@"; test $? = $0'"""),
    ("%lib", quote(build / "lib")),
    ("%run_decomposed", f"python3 -B {quote(source / 'test' / 'Inputs' / 'run_decomposed.py')}"),
    ("%run_in_host", f"{quote(build / 'venv' / 'bin' / 'python')} {quote(in_host)}"),
    ("%fit_cost_model", quote(build / "test" / "fit-cost-model")),
    ("%run_ptx", quote(build / "test" / "run-ptx")),
    ("%tensors", f"python3 {quote(source / 'test' / 'Inputs' / 'tensors.py')}"),
    ("%mock_cuda", f"/usr/bin/env LD_LIBRARY_PATH={quote(mock_cuda)} MOCK_CUDA_TRACE=1"),
]

cuda_include = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
config.substitutions += [
    ("%cuda_include", quote(cuda_include)),
    ("%mlir_include", quote(Path(config.llvm_tools_dir).parent / "include")),
]
if (cuda_include / "cuda.h").exists():
    config.available_features.add("cuda.h")
if shutil.which("ptxas", path=path):
    config.available_features.add("ptxas")

config.available_features.update(f"{name}-backend" for name in config.backends)

# Each target that this host runs is a feature, and any GPU target adds `gpu`.
lister = build / "test" / "list-targets"
targets = subprocess.check_output([lister], text=True).split()
config.available_features.update(targets)
if any(target.startswith("sm_") for target in targets):
    config.available_features.add("gpu")
