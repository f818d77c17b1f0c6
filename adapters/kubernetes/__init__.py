"""Waits for the rollout of a Kubernetes Deployment."""
