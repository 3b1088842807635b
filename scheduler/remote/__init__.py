"""Clients of the HTTP services that take part in scheduling."""
