"""The HTTP server: the door for everyone who is not an administrator. It keeps no state."""

from turnkeep.server.app import create_app
from turnkeep.server.jwts import JwtSettings

__all__ = ["JwtSettings", "create_app"]
