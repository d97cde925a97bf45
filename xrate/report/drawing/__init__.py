"""Drawing with matplotlib, from plain values."""
