"""What is known, and who may read it."""
