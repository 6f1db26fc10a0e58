"""Email: IMAP in, SMTP out, and the reading of what people's mail programs write."""
