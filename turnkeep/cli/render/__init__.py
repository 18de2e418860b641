"""How things look. Nothing here reaches a server or a stream."""
