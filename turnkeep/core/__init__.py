"""Wire models, errors and the turn machine. Nothing here does I/O, reads a clock or rolls dice."""
