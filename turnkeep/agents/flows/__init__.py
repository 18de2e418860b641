"""Flows: agents whose model is Python code."""
