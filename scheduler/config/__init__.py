"""`KubeSchedulerConfiguration`: parsed, defaulted, validated, and built into profiles."""
