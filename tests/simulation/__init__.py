"""The real workflow, activities and Lua on real Redis, under seeded faults and a virtual clock.

`scenarios` makes turns and the people around them, `conductor` stands in for Temporal's server,
`faults` breaks things, `world` joins them, and `checks` judges the `Trace` that a run leaves.
`SIMULATION_SEEDS=1000` runs more seeds; `SIMULATION_SEEDS=17:18` runs seed 17 alone.
"""
