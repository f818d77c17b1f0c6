"""Connects wakeon to a coding agent's own settings, and checks that connection."""
