"""Toolsets at work. Importing this loads pydantic-ai, so only a worker that has one does."""
