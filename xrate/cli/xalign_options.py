"""The options of `xalign`. This imports nothing heavy, so that `--help` is instant."""

from xrate.cli import options
from xrate.cli.arguments import Groups, Option, limit, number, one_of

USAGE = """usage: xalign [options] [FILE...]

Align the sequences of each FASTA file. Each alignment goes to stdout as Stockholm, with a tree and
a confidence for each residue and column. Proteins, DNA and RNA are told apart by their letters.

  xalign trna.fa --structure | xfold
  xalign gene.fa --codons --mask 0.8 | xselect
  xalign proteins.fa --output-format fasta > aligned.fa"""

_amount = number(float, 0)

OPTIONS: Groups = {
    "Model": [
        Option("--codons", "align coding DNA as codons, and mark frameshifts and stops"),
        Option("--structure", "align and fold RNAs at once"),
        Option("-g -p --preset --grammar", "a grammar with tapes, or any substitution model", "FILE"),
        Option("--distance", "the distance of every pair [estimated for each]", "X", _amount),
        *options.named("--set", "--genetic-code"),
    ],
    "Output": [
        *options.named("--output-format"),
        Option("--mask", "drop the columns whose confidence is below X", "X", _amount),
        Option("--table", "write the distance and the scores of each pair", "FILE"),
        Option("--decode", "the likeliest path, or the most accurate", "best|posterior", one_of("best", "posterior")),
        *options.named("--score", "--maxscore", "--null"),
    ],
    "Input": options.named("--format", "--gapchar", "--keep-going"),
    "Training": [
        Option("-t --train", "train on the files' alignments, and write the grammar", "FILE"),
        Option("--unaligned", "train on their sequences alone"),
        Option("--discriminative", "maximise P(alignment | sequences)"),
        Option("-mr --maxrounds", "most rounds of training", "N", limit),
        *options.named("--penalty", "--fix"),
    ],
    "General": options.GENERAL,
}
