"""Sandlot's benchmarks. Run them with `make bench`."""
