"""The `wakeon` command."""
