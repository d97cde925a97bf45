"""A grammar with tapes on unaligned sequences: weights at a distance, envelopes, posteriors and counts."""
