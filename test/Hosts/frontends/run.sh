#!/usr/bin/env bash
# Has JAX, ONNX and PyTorch write IR with their official releases, runs that with our tools, and
# compares the results with theirs. Arguments go to pytest.
set -euo pipefail
here=test/Hosts/frontends
home=$PWD/build/hosts/frontends
packages() { "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

[[ -e $home/bin/python ]] || uv venv --quiet --python build/venv/bin/python "$home"
uv pip install --quiet --python "$home/bin/python" -r $here/requirements.txt
uv pip install --quiet --python "$home/bin/python" --no-deps torch-mlir==20261001 torchao==0.18.0
# PyTorch, transformers, pytest and qgemm come from the main environment.
echo "import site; site.addsitedir('$(packages build/venv/bin/python)')" \
  >"$(packages "$home/bin/python")/zz_main.pth"

PATH=$home/bin:$PATH JAX_PLATFORMS=cpu QGEMM_CACHE_DIR=$home/cache exec python -m pytest $here "$@"
