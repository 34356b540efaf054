"""Listing, reading, cleaning, formatting and committing, on Arrow batches and without pyspark."""
