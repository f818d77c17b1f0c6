"""Immutable messages and records, and the pure rules between them. No I/O and no clock."""
