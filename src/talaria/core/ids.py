"""Ids that people can read and type."""

import secrets


def new_id() -> str:
    return secrets.token_hex(4)
