"""Where the two halves meet: a grammar applied to an alignment gives scores, posteriors and counts."""
