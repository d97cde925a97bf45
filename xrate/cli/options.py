"""Every command's options. This imports nothing heavy, so that `--help` is instant."""

from xrate.cli.arguments import Groups, Option, half_open, limit, number, one_of

_amount = number(float, 0)
_count = number(int, 0)
_positive_count = number(int, 1)


def _setting(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise ValueError("NAME=VALUE")
    return name.lower(), value


def _start(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    if not name:
        raise ValueError("NAME=VALUE")
    return name, _amount(value)


def _fixed(text: str) -> tuple[str, float | None]:
    return _start(text) if "=" in text else (text, None)


def _scope(text: str) -> tuple[str, str]:
    name, _, scope = text.rpartition("=")
    if not name:
        raise ValueError("NAME=SCOPE, as in omega=alignment")
    return name, one_of("shared", "partition", "alignment", "alignment-partition")(scope)


def _region(text: str) -> tuple:
    sequence, colon, extent = text.rpartition(":")
    if not colon:
        return (text,)
    start, end = half_open(extent, "a sequence and positions from 1, as in chr2:1001-2000")
    return sequence, start, end


_GRAMMAR = Option("-g --grammar", "grammar file or preset; overrides -p", "FILE")
_GAPS = Option("-gc --gapchar", "the gap characters", "TEXT", default="-._")
SET = Option("--set", "give a value to one of the grammar's options", "NAME=VALUE", _setting, repeats=True)
_NEWICK = Option("--newick", "the tree of every alignment; MAF needs it", "FILE")
_JSON = Option("--json", "write the fit as JSON", "FILE")
_REPORT = Option("--report", "write an HTML page of the results, with figures", "FILE")
_KEEP_GOING = Option("--keep-going", "name each bad alignment, and finish the rest")
_MACRO_INPUTS = [
    Option("--motif", "a count matrix, for the grammar's option motif", "FILE"),
    Option("--genetic-code", "NCBI table, by number or name [standard]", "CODE"),
]
_START = Option("--start", "give a parameter another value", "NAME=VALUE", _start, repeats=True)
_FIX = Option("--fix", "keep a parameter out of training", "NAME[=VALUE]", _fixed, repeats=True)
_LENGTH = Option("-l --length", "longest inner span of a context-free parse", "N", limit)
_MASK_STOPS = Option("--mask-stops", "read inner stop codons as missing data")
_MODEL = [_START, _FIX, *_MACRO_INPUTS, _LENGTH]
_IGNORE_ANNOTATION = Option("--ignore-annotation", "the input's #=GC rows are not evidence")
_OUTPUT_FORMAT = Option("--output-format", "stockholm, fasta, a2m, clustal, phylip or nexus", "NAME")
_FIT_BRANCHES = Option("--fit-branches", "fit branch lengths jointly with the parameters")
_INPUT = [
    Option("--format", "stockholm, fasta, clustal, phylip... [detected]", "NAME"),
    Option("--unaligned", "each sequence stands alone, with no tree"),
    _MASK_STOPS,
    _GAPS,
]
_GENOMES = [
    Option("--reference", "report positions on this row [MAF: the first]", "NAME"),
    Option("--region", "read only this part of a MAF", "SEQ[:FIRST-LAST]", _region),
    Option("--labels", "GFF, GTF or BED features to use as evidence", "FILE"),
    Option("--cluster", "a Dask scheduler's address, or local", "ADDRESS"),
]
_TREES = [
    Option("-e --tree --tree-grammar", "grammar or preset for trees; refits given lengths", "FILE"),
    Option("-nj --neighbor-joining", "build missing trees (alone: without refitting)"),
    Option("--search", "search for the maximum-likelihood topology, as xtree does"),
    Option("-obl --optimize-branch-lengths", "fit branch lengths under the tree grammar"),
    Option("-ps --point-sub", "fit lengths under its first one-column chain only"),
    Option("-at --attach", "graft rows that are not in the tree onto it"),
    Option("--drop-unplaced", "leave out rows that are not in the tree"),
    Option("-bmin --branch-min", "raise shorter branches to X", "X", _amount),
]
_FITTING = [
    Option("--scope", "shared, partition, alignment or alignment-partition", "NAME=SCOPE", _scope, repeats=True),
    Option("--partitions", "a RAxML or NEXUS file of them, or codon", "FILE"),
    Option("-mr --maxrounds", "most rounds, for trees and for parameters", "N", limit),
    Option("-mi --mininc", "stop early: least relative gain that is progress", "X", _amount),
    Option("-f --forgive", "stop early: rounds without progress to tolerate", "N", _count),
    Option("-pi --pseudinitial", "pseudocount per initial state or probability", "X", _amount, 1e-9),
    Option("-pm --pseudmutate", "pseudocount per mutation or rate", "X", _amount, 0.0),
    Option("-pt --pseudtime", "pseudo waiting time per state or rate", "X", _amount, 1e-4),
    Option("--restarts", "also train from N random starts, and keep the best", "N", _count, 0),
    Option("--anneal", "start with deterministic annealing"),
    Option("--variational", "variational Bayes, with its free energy"),
    Option("--discriminative", "go on to maximise P(annotation | alignment)"),
    Option("--penalty", "its pull towards the starting values [1]", "X", _amount),
]
_JSON_EXTRAS = [
    Option("--standard-errors", "add standard errors to the JSON"),
    Option("--cheeseman-stutz", "add the Cheeseman-Stutz score to the JSON"),
]
GENERAL = [
    Option("--threads", "threads to use [the cores available]", "N", _positive_count),
    Option("-rndseed --seed", "random seed", "N", _count, 1234567890),
    Option("-rndtime", "seed from the clock"),
    Option("-q --quiet", "warnings and errors only (-log 9)"),
    Option("-log", "10 errors, 9 warnings, 6 progress, 0 debugging", "LEVEL", repeats=True),
    Option("-nolog", "accepted and ignored: messages have no tags", "TAG"),
    Option("-logfile", "write messages to a file", "FILE"),
    Option("-logcopy", "write messages to a file and to stderr", "FILE"),
    Option("-logerr", "write messages to stderr, whatever -logfile says"),
    Option("-logtime", "begin each message with the time"),
    Option("-logxml", "wrap each message in a <log> element"),
    Option("-v --version", "print the version"),
    Option("-h -help -loghelp --help", "print this help"),
]

_EXAMPLES = {
    "xrate": (
        ("pp.stk --tree nullprot --grammar prot3", "label protein structure"),
        ("gene.stk -p m0 --fit-branches --json fit.json", "estimate dN/dS"),
    ),
    "xfold": (
        ("hairpin.stk --significance", "predict the structure, and test it"),
        ("trna.fa --unaligned --dot-bracket", "fold each sequence alone"),
    ),
    "xprot": (
        ("pp.stk", "predict helices and strands"),
        ("pp.stk --report pp.html", "and draw them"),
    ),
}


def xrate_usage(program: str) -> str:
    examples = _EXAMPLES.get(program, _EXAMPLES["xrate"])
    width = max(len(words) for words, _ in examples)
    return "\n".join(
        [
            f"usage: {program} [options] [FILE...]\n",
            "Estimate trees for alignments, train a phylo-grammar on them, and annotate them.",
            "Alignments come from the files or from stdin, and go to stdout as Stockholm.\n",
            *(f"  {program} {words:{width}}  # {purpose}" for words, purpose in examples),
        ]
    )


def xrate_options(preset: str) -> Groups:
    return {
        "Common options": [
            _GRAMMAR,
            Option("-p --preset", f"built-in grammar [{preset}]", "NAME"),
            Option("--list-presets", "print a line on each preset"),
            Option("--examples", "copy the files of the examples above into a folder", "FOLDER"),
            SET,
            _NEWICK,
            Option("-t --train", "train to convergence, and write the grammar", "FILE"),
            _FIT_BRANCHES,
            _JSON,
            _REPORT,
            Option("-s --score", "the score summed over parses, in bits"),
            _KEEP_GOING,
        ],
        "Grammar": [
            Option("--check", "describe the grammar and report its problems"),
            Option("-x --expand", "write the grammar with its macros expanded", "FILE"),
            Option("--write-model", "write the matrix as .dat (PAML), .mod (PHAST) or .nex (IQ-TREE)", "FILE"),
            *_MODEL,
        ],
        "Input": _INPUT,
        "Trees": [*_TREES, Option("--write-trees", "write each alignment's tree as Newick", "FILE")],
        "Genomes": _GENOMES,
        "Training": [
            Option("--fit-each", "train on each alignment apart, and print a table"),
            Option("-tlog --training-log", "train, and write every round's grammar", "FILE"),
            *_JSON_EXTRAS,
            *_FITTING,
        ],
        "Output": [
            Option("-a --annotate", "the #=GC rows, GFF and wiggle of the grammar", default=True),
            _IGNORE_ANNOTATION,
            Option("--constrain", "they are evidence, even to xfold and xprot"),
            Option("--query", "print the annotation on this row alone, without its gaps", "ROW"),
            Option("--significance", "test whether an RNA structure is real, and which pairs covary"),
            Option("--output-format", "stockholm, fasta, a2m, clustal, phylip, nexus or PSIPRED's ss2", "NAME"),
            Option(
                "--decode",
                "label by the likeliest parse or by posteriors",
                "best|posterior",
                one_of("best", "posterior"),
            ),
            Option("--gamma", "decode by posteriors; higher finds more, less surely", "X", _amount),
            Option("--pseudoknots", "least posterior of a pseudoknot's pairs; 1 for none", "X", _amount),
            Option("--pairs", "write the pair probabilities above -mpp as a table", "FILE"),
            Option("--null", "log-odds against this grammar, as it is written", "FILE"),
            Option("--table", "print a table of the scores, not the alignments"),
            Option("--dot-bracket", "print FASTA with a line of structure, not Stockholm"),
            Option("--soft-mask", "print FASTA with the segments in small letters"),
            Option("-ms --maxscore", "the score of the best parse, in bits"),
            Option("-c --confidence", "posteriors of the nodes of the best parse"),
            Option("-pp --postprob", "posteriors of all nonterminals and spans"),
            Option("-mpp --min-postprob", "least posterior that -pp lists", "X", _amount, 0.001),
            Option("-hc --hidden-classes", "the likeliest hidden class of each residue"),
            Option("-ar --ancrec-cyk-map", "the likeliest ancestral sequences"),
            Option("-arpp --ancrec-postprob", "posteriors of ancestral states"),
            Option("-marp --min-ancrec-prob", "least posterior that -arpp lists", "X", _amount, 0.01),
            Option("-gff", "write GFF to a file instead of inline", "FILE"),
            Option("-wig --wiggle", "write wiggle tracks to a file instead of inline", "FILE"),
            Option("--bedgraph", "write the tracks as bedGraph", "FILE"),
            Option("--bed", "write runs of labels as BED", "FILE"),
        ],
        "General": GENERAL,
        "Speed hints, accepted and ignored": [
            Option("-fp --fast-prune", "pruning is always fast, and never underflows"),
            Option("-bgl --beagle", "no outside library is needed"),
            Option("-bres --branch-resolution", "branch lengths are never rounded", "X", _amount),
        ],
    }


def named(*names: str) -> list[Option]:
    """Options of `xrate`, for a command in which they mean the same."""
    every = [option for group in xrate_options("").values() for option in group]
    return [option for name in names for option in every if name in option.names.split()]


SIMGRAM_USAGE = """usage: simgram -g GRAMMAR (-t TREE | --unaligned) [options]

Draw Stockholm alignments from a phylo-grammar, with a row for each named node of the tree.

  simgram -g pfold -t tree.nwk --columns 80 --seed 1
  simgram -g aa-chain --unaligned -n 100"""

SIMGRAM_OPTIONS: Groups = {
    "Simulation": [
        Option("-g --grammar", "grammar file or preset", "FILE"),
        Option("-t --tree", "Newick file, or Stockholm file with a tree and #=GS lines", "FILE"),
        Option("--unaligned", "draw single sequences, with no tree, as FASTA"),
        Option("-n --nalign", "how many alignments", "N", _count, 1),
        Option("--columns", "make each exactly N columns long", "N", _count),
        _REPORT,
        _OUTPUT_FORMAT,
        SET,
        _START,
        *_MACRO_INPUTS,
        _GAPS,
    ],
    "General": GENERAL,
}

COMPARE_USAGE = """usage: xrate-compare -g GRAMMAR -g GRAMMAR... [options] [FILE...]

Train several grammars on the same alignments, and print their likelihoods, AIC, BIC and
likelihood-ratio tests. Each is tested against the nearest one that is nested in it.

  xrate-compare gene.stk -g m1a -g m2a --fit-branches
  xrate-compare gene.stk -g hky85 -g gtr -g gtr:gamma=4 --json fits.json"""

COMPARE_OPTIONS: Groups = {
    "Common options": [
        Option("-g -p --preset --grammar", "grammar file or preset; give two or more", "FILE", repeats=True),
        SET,
        _NEWICK,
        _FIT_BRANCHES,
        _JSON,
        _REPORT,
        _KEEP_GOING,
    ],
    "Grammars": _MODEL,
    "Input": [*_INPUT, _IGNORE_ANNOTATION],
    "Trees": _TREES,
    "Genomes": _GENOMES,
    "Training": [*_JSON_EXTRAS, *_FITTING],
    "General": GENERAL,
}
