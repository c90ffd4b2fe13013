"""Exact delay-SSA from one generated kernel, on the CPU or a GPU."""
