"""The file that a backup is, and the copy of the database inside it."""
