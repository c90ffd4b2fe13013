"""Neural-network chemical master equations."""
