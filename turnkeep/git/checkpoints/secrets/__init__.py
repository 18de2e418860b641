"""Finds secrets in text. `redaction` applies these to what the checkpoint branch stores."""
