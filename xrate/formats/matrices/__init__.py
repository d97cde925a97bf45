"""Other programs' files of one rate matrix: PAML's `.dat`, PHAST's `.mod` and, to write, IQ-TREE's `.nex`.

Each has one substitution per site in a unit of time, so a model is scaled to that when it is written.
"""
