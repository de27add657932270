"""The layers behind ``vllm serve MODEL --quantization qgemm``. `qgemm_vllm` registers them."""
