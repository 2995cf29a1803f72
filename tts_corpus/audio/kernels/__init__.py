"""Compiled loops over vectors of eight floats. Import them late, since numba is slow to import."""
