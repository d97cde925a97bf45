"""Results as text, files, figures and pages."""
