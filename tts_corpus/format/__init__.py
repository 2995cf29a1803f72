"""What a stored corpus is made of: its manifest, columns, Parquet files, index and card."""
