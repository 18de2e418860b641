"""Rules for flows: their record in the chain, their typed answers and their secrets."""
