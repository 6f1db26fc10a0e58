"""Every skill's record: how its uses went, and what follows from that."""
