"""Cutting work up and joining it: windows of long alignments, packs of short sequences, and batches for training."""
