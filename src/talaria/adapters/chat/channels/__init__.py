"""What the platforms with channels, threads and readable history share: Slack and Discord."""
