"""Aligning sequences with grammars that have tapes."""
