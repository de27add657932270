#!/usr/bin/env bash
# Loads checkpoints that bitsandbytes itself has written.
set -euo pipefail
python -m uv pip install --quiet --python build/venv/bin/python --no-deps \
  --target build/hosts/bitsandbytes bitsandbytes==0.51.0
PYTHONPATH=build/hosts/bitsandbytes:test/Python python -m pytest -q test/Hosts/bitsandbytes
