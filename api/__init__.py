"""Durable waits for AI agents."""
