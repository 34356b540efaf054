"""Conversion of UTF-8 bytes to term counts: normalisation, segmentation and n-grams."""
