"""Decides which server to talk to and as whom, in the way that kubectl does.

`kubeconfig` merges the files and flags into one target. `credentials` gives each request its token or client
certificate, which may come from a cloud provider's login program, and renews it, since a study outlives most
of them. The Kubernetes client's own loader is not used: it can pick another context than kubectl, ignores
impersonation, and sends no credential when a plugin fails.
"""
