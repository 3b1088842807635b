"""Talking to the API server: credentials, HTTP, informers, the Lease, and writes."""
