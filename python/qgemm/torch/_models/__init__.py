"""Whole models: loading them through `transformers`, converting them, and saving them.

A quantized weight first enters a model as a `StoredWeight`, which passes for the floating-point
parameter. `install` then turns each module that has such parameters into a quantized layer.
"""
