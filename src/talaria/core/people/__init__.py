"""Identities, roles, pairing and audiences."""
