"""What users ask for: trees, annotation, training, simulation, checks."""
