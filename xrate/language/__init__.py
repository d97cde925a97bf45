"""Grammar text to Grammar and back."""
