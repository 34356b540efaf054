"""One module for each job. Each `run_*` takes a request, and returns a result on either engine."""
