"""qgemm under JAX's transformations.

Importing it makes `QTensor` a pytree. qgemm does that by itself if JAX was imported first, and
otherwise when it first meets an array of JAX.
"""

from ._pytree import register_pytree

register_pytree()
