"""API objects as small frozen values."""
