"""The public functions that run kernels."""
