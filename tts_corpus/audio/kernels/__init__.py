"""Compiled loops over vectors of floats. Import them late, since numba is slow to import."""
