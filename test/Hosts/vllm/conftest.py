import contextlib
import os

import pytest

# The engine runs in this process, which saves importing vLLM again for each model.
os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["QGEMM_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def serve():
    """Takes a folder and options, and gives an engine. In `test_two_ranks` it is one of two."""
    import torch
    import vllm
    from vllm.distributed import destroy_model_parallel

    ranks = int(os.environ.get("WORLD_SIZE", "1"))
    defaults = {
        "quantization": "qgemm",
        "dtype": "float32",
        "enforce_eager": True,
        "skip_tokenizer_init": True,
        "max_model_len": 128,
        "max_num_seqs": 2,
        "kv_cache_memory_bytes": 1 << 25,
        "worker_cls": "cpu_extension.Worker",
        "kernel_config": {"enable_jit_warmup": False},
        "tensor_parallel_size": ranks,
        "distributed_executor_backend": "external_launcher" if ranks > 1 else None,
        "compilation_config": {"custom_ops": ["none"]},
        "seed": 0,
    }

    @contextlib.contextmanager
    def start(folder, options=None, **settings):
        settings = defaults | {"additional_config": {"qgemm": options or {}}} | settings
        try:
            engine = vllm.LLM(str(folder), **settings)
            try:
                yield engine
            finally:
                engine.collective_rpc("allow_compiling")
                engine.llm_engine.engine_core.shutdown()
        finally:
            destroy_model_parallel()
            torch.compiler.reset()

    return start
