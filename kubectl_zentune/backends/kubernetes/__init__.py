"""Runs trials as jobs in a Kubernetes cluster."""
