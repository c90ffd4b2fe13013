"""Estimating rates from counts in cells, with profile-likelihood intervals."""
