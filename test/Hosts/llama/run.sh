#!/usr/bin/env bash
# Runs libggml-qgemm.so inside the pinned llama.cpp.
set -euo pipefail
tools/llama.sh build llama-bench llama-perplexity llama-quantize test-backend-ops
# llama.cpp's converter imports it.
python -m uv pip install --quiet --python build/venv/bin/python --target build/hosts/llama \
  sentencepiece==0.2.3
PYTHONPATH=build/hosts/llama python -m pytest -q test/Hosts/llama
