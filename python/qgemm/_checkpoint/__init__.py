"""Reads and writes checkpoints.

`files` finds the files, and `safetensors_file` and `gguf_file` map them. `config` checks the
quantization config against the schema of one of `families`, which then reads each layer.
"""
