"""`explain` and `simulate`: the core, driven from files or from a copy of a cluster. Nothing here writes."""
