"""Runs the .mlir and .test files under test/ with the tools that were built."""

# ruff: noqa: F821  (lit supplies `config`)

import os
import shutil
from pathlib import Path

import lit.formats

source = Path(config.qgemm_source_dir)
build = Path(config.qgemm_build_dir)

config.name = "qgemm"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "Python", "Unit"]
config.test_source_root = str(source / "test")
config.test_exec_root = str(build / "test")

path = os.pathsep.join([str(build / "bin"), config.llvm_tools_dir, os.environ["PATH"]])
config.environment["PATH"] = path
config.substitutions += [
    ("%examples", str(source / "docs" / "examples")),
    ("%python", str(build / "venv" / "bin" / "python")),
]

if shutil.which("ptxas", path=path):
    config.available_features.add("ptxas")
