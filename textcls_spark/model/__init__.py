"""The trained pipeline, its decision rules and its stored format."""
