"""Target shapes, and the echoes and images that they produce."""
