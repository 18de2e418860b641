"""The background todo list's policy: when a pass runs, what it sees, and what it may change."""
