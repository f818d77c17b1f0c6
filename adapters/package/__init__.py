"""Waits for a version of a Python or npm package."""
