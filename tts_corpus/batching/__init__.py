"""Rows to padded batches, for NumPy, torch and tf.data."""
