"""Other methods, each as its authors describe it."""
