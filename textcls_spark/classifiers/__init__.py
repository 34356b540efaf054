"""The learners, each with the model type that it fits."""
