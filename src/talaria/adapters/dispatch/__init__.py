"""Ways to carry a wake-up to a worker."""
