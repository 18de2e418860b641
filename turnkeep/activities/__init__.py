"""The activities: all of a turn's I/O, and the only place where users' code runs."""
