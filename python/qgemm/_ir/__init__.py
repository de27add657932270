"""Builds functions in the public dialect, as text."""
