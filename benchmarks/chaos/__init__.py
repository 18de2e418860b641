"""Turns that move money, under random kills of workers and servers: `make chaos`."""
