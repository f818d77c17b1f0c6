"""The supervision tree: spawn, restart, quarantine, respawn, status and shutdown."""
