"""Gathers the pages that Zensical builds the manual's site from."""
