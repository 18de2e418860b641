"""Wire models, errors and the turn machine. Nothing here does I/O or reads a clock."""
