"""Runs the benchmarks, evaluates the targets, and updates docs/benchmarks.md."""
