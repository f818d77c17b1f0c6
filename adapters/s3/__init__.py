"""Waits for an object in S3 or a compatible store."""
