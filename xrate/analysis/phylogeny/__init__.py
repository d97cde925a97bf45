"""Maximum-likelihood trees: model strings, the choice of a model, the search, and what is known of its tree."""
