"""`jit`, which makes one module of a whole function, and the functions that are written in it."""
