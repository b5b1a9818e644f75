"""The workstation: synthesis, training, setting up an array, and the demo."""
