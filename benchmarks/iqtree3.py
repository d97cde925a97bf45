"""The newer peer for tree search, through piqtree. It prints the seconds of the search alone, and then the tree."""

import sys
import time

import cogent3
import piqtree

path, model = sys.argv[1:]
alignment = cogent3.load_aligned_seqs(path, moltype="protein" if model.startswith("LG") else "dna")
began = time.perf_counter()
tree = piqtree.build_tree(alignment, model, rand_seed=1)
print(time.perf_counter() - began)
print(tree.get_newick(with_distances=True, escape_name=False))
