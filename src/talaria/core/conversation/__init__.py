"""A message's way: inbox, runner, model and tools, outbox."""
