"""Conservation along a genome: the neutral model, tests of speed, and conserved elements."""
