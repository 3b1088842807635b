"""berth: a second scheduler for Kubernetes."""
