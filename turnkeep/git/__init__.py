"""Links git commits to the sessions behind them.

Hooks run this package on every commit, so it needs neither server and its modules import only the
standard library and `core.errors`, unless they say otherwise.
"""
