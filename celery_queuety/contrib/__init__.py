"""Ties to other libraries. None is imported until the process uses it."""
