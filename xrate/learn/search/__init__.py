"""The search for a tree: moves, fits of the model between them, and the support of what is found."""
