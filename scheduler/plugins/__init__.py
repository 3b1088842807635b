"""The built-in rules, one per file. Names, args and messages are kube-scheduler's."""
