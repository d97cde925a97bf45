"""Counts to better parameters and branch lengths."""
