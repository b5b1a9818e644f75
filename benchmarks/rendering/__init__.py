"""Real sounds on a simulated array. It shares no code with the simulator that trains the models."""
