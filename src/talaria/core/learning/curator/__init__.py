"""Keeps the library tidy: ages what was learned and is not used, and proposes merges."""
