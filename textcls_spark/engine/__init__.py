"""The collection interfaces, and their implementation on a thread pool."""
