"""Compiles IR, caches the programs, and makes them callable."""
