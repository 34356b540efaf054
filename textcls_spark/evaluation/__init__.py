"""Evaluation metrics, probability calibration and HTML reports."""
