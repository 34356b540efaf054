"""The training pipeline, validation splits, tuning and comparison of settings."""
