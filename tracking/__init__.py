"""What was run and what came out: the result store, provenance and the MLflow mirror."""
