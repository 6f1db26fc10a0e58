"""Model wires."""
