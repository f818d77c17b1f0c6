"""GitHub: CI, workflow runs, merges, reviews, replies and deployments."""
