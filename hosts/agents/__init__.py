"""Wakes Claude Code, Codex and opencode. Their hooks import this package: keep it empty."""
