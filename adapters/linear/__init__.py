"""`linear`: an issue is assigned, reaches a state or loses its blockers."""
