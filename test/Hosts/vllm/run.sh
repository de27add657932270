#!/usr/bin/env bash
# Tests the plug-in against vLLM's official wheel, on a CPU. Arguments go to pytest.
set -euo pipefail
here=test/Hosts/vllm
site=$PWD/build/hosts/vllm/site

# The wheel pins its own PyTorch and several GB of GPU libraries. It runs on the tests' PyTorch
# with only the packages that it imports.
if ! cmp -s $here/requirements.txt "$site/requirements.txt"; then
  rm -rf "$site"
  python -m uv pip install --quiet --python "$(command -v python)" --target "$site" --no-deps \
    -r $here/requirements.txt
  cp $here/requirements.txt "$site"
fi

# qgemm is imported from its sources, so its entry points are those that its wheel would have.
rm -rf "$site"/qgemm_mlir-*.dist-info
python -c 'import sys, scikit_build_core.build as b; b.prepare_metadata_for_build_wheel(sys.argv[1])' \
  "$site"

# Without the last three, vLLM reaches for outside hosts.
export VLLM_TARGET_DEVICE=cpu CUDA_VISIBLE_DEVICES= TRITON_INTERPRET=1
export VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo VLLM_NO_USAGE_STATS=1
export VLLM_CACHE_ROOT=$PWD/build/hosts/vllm/cache VLLM_CONFIG_ROOT=$PWD/build/hosts/vllm/config
export PYTHONPATH=$site:$PWD/$here:$PWD/test/Python
python -m pytest -q $here "$@"
