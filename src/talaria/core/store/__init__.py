"""SQL and migrations, written once for both databases."""
