"""Finding bacterial genes with grammars."""
