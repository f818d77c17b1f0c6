"""`shell_run`: wait for a command to end."""
