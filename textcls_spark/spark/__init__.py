"""The code that depends on pyspark: the session, the engine, sources and sinks."""
