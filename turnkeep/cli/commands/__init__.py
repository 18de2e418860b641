"""The commands, one a module. `turnkeep.cli.registry` says what a module must have."""
