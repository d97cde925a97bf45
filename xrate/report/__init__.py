"""Results to text, tables, figures and HTML."""
