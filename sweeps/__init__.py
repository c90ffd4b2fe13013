"""Running many points: designs, seeds, batches and workers. It knows no chemistry."""
