"""The peer for RNA folding: RNAalifold's centroid with RIBOSUM scoring, through ViennaRNA's Python API."""

import sys
from pathlib import Path

import RNA

for record in Path(sys.argv[1]).read_text().split("//\n")[:-1]:
    rows = [line.split()[1].upper() for line in record.splitlines() if line and not line.startswith("#")]
    details = RNA.md()
    details.ribo, details.cv_fact, details.nc_fact = 1, 0.6, 0.5
    compound = RNA.fold_compound(rows, details)
    compound.exp_params_rescale(compound.mfe()[1])
    compound.pf()
    print(f"# STOCKHOLM 1.0\nfirst {rows[0]}\n#=GC SS_cons {compound.centroid()[0]}\n//")
