"""Chains on trees. Nothing here knows about rules."""
