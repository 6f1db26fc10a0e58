"""Goes past the limits in docs/limits.md, and checks how cost grows below them."""
