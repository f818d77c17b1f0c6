"""The per-user daemon: a Host whose Sessions are the terminal and its socket's clients."""
