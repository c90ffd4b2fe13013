"""`identify`: which mass-action reactions are behind some time courses."""
