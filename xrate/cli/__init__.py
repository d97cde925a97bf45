"""The commands. Each parses its arguments, calls the analyses, and has their results written."""
