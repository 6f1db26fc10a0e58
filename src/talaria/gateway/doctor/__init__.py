"""Checks of all that a gateway depends on. They change nothing, and need nothing to be working."""
