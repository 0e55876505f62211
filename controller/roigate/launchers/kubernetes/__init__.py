"""Jobs as Kubernetes Jobs, which share a volume with the daemon."""
