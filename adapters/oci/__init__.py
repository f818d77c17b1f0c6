"""Waits for an image in an OCI registry."""
