"""How the presets with tapes are made. Their options were chosen on a quarter of the families, held out."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import xrate
from xrate.formats.files import write_text

HERE = Path(__file__).resolve().parent
ROUNDS = 100
# Pairs or triples from each family. Larger families would otherwise outweigh the rest.
SAMPLES = {"pair-protein": 4, "pair-rna": 10, "pair-dna": 8, "pair-scfg": 2, "triple": 3}


def with_extra_parts(alignment, others, rng):
    """Structures are solved for trimmed domains, but people align whole proteins. So rows get pieces of unrelated
    ones, aligned to nothing: often at their ends, and now and then beside a gap."""
    names = list(alignment.rows)
    gaps = [column for column, letters in enumerate(zip(*alignment.rows.values(), strict=True)) if "-" in letters]
    pieces = []
    for name in names:
        for column, chance in ((0, 0.5), (alignment.width, 0.5), (rng.choice(gaps or [0]), 0.15)):
            if rng.random() < chance:
                donor = others[rng.integers(len(others))].reference.replace("-", "")
                pieces.append((column, name, donor[rng.integers(len(donor) // 2) :][: rng.geometric(1 / 60)]))
    rows = dict(alignment.rows)
    for column, owner, piece in sorted(pieces, reverse=True):
        for name, row in rows.items():
            rows[name] = row[:column] + (piece if name == owner else "-" * len(piece)) + row[column:]
    return replace(alignment, rows=rows, gc={})


def aligner(name, alignments, settings):
    grammar = xrate.load_grammar(HERE / f"{name}.eg", options=settings)
    if name == "pair-dna":
        grammar = grammar.with_fixed("huge")  # the training sequences are too short to show any
    rounds = ROUNDS
    if name == "pair-protein":
        rng = np.random.default_rng(1)
        alignments = [with_extra_parts(each, alignments, rng) if rng.random() < 0.35 else each for each in alignments]
        rounds = 80
    if name == "pair-scfg":  # it is costly, and long RNAs most of all
        alignments = [each for each in alignments if each.width < 160]
        rounds //= 5
    return xrate.train_aligner(
        grammar, alignments, samples_per_family=SAMPLES[name], max_rounds=rounds
    ).grammar.definition


def write_gap_rates(alignments, source):
    """Those of the pair HMM that lends its rules to any chain, and to pair-codon."""
    lg = xrate.load_grammar("lg").with_fixed("mu")
    trained = xrate.train_aligner(lg, alignments, samples_per_family=3).grammar.definition.parameters
    lines = [f";; Parameters for gaps.inc. Made by training/retrain.py from {source}."]
    for group in trained.groups:
        if group.names[0].startswith("gaps.") and not group.constant:
            members = " ".join(f"({name.removeprefix('gaps.')} {trained.values[name]:.4g})" for name in group.names)
            lines.append(f"(rate {members})" if group.is_rate else f"(pgroup ({members}))")
    write_text(str(HERE.parent / "parts" / "gap-rates.inc"), "\n".join([*lines, ""]))
