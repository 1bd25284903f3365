"""The feature file: how rows reach it safely, and how they are read back."""
