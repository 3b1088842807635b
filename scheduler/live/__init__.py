"""The running process: it feeds the core from the API server, and carries out what the core decides."""
