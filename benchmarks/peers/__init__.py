"""turnkeep beside its peers, on one workload and the same servers. Run it with `make bench`."""
