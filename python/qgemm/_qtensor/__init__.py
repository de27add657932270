"""`QTensor`: arrays of codes and scales that stand for a matrix."""
