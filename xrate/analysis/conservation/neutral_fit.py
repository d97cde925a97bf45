"""Fitting a neutral model and its branch lengths to the site patterns of a genome."""

import logging
import os
from functools import partial

from xrate.analysis.alignments import AlignmentsLike, as_tree
from xrate.analysis.arguments import PathLike
from xrate.analysis.batch import OnError
from xrate.analysis.conservation.neutral import DEFAULT_GRAMMAR, NeutralModel, require_neutral
from xrate.analysis.conservation.sources import Source
from xrate.analysis.grammars import only_grammar
from xrate.analysis.loading import GrammarLike, as_grammar
from xrate.analysis.site_counts import CountedSites, FourfoldSites, SiteChoice, count_sites, in_intervals
from xrate.analysis.training import train
from xrate.analysis.training_run import OnRound
from xrate.formats.annotation import Interval, read_features, read_intervals
from xrate.learn.options import SEED
from xrate.model.errors import Origin, TreeError, XrateError, plural, some_of
from xrate.model.tree import Tree

log = logging.getLogger("xrate")

_MOST_LETTERS = 40_000_000  # in the distinct patterns, beyond which the sites are sampled
_FEW_SITES = 1000


def _coding_exons(path: str) -> list[Interval]:
    coding = [each for each in read_intervals(path) if each.type in ("", "CDS")]
    framed = [each for each in coding if each.phase is not None and each.strand in ("+", "-")]
    if not framed:
        raise XrateError("fourfold degenerate sites need CDS features that have a strand and a phase", Origin(path))
    if len(framed) < len(coding):
        log.warning(
            Origin(path).locate(f"{len(coding) - len(framed):,} of the CDSs lack a strand or phase, and are not used")
        )
    return framed


def _with_root_halfway(tree: Tree) -> Tree:
    """Under a reversible model only the sum of the root's two branches is known."""
    if len(tree.children[0]) != 2:
        return tree
    lengths = tree.lengths.copy()
    lengths[tree.children[0]] = lengths[tree.children[0]].mean()
    return tree.with_lengths(lengths)


def _check_counts(counted: CountedSites, source: Source, path: str) -> None:
    rows = counted.alignment.rows
    assert source.first.locus and counted.alignment.tree
    if len(rows) < 2 or source.first.locus.reference not in rows:
        raise XrateError("no neutral site is aligned in two species, so there is nothing to fit", Origin(path))
    leaves = counted.alignment.tree.leaves_below(0)
    if lost := [name for name in source.species_read if name not in rows and name in leaves]:
        log.warning(f"these species have no base at a neutral site, and are left out: {some_of(lost, most=20)}")
    if counted.sites < _FEW_SITES:
        log.warning(f"the neutral model rests on only {plural(counted.sites, 'site')}")


def fit_neutral(
    alignments: AlignmentsLike,
    tree: Tree | PathLike | None = None,
    *,
    grammar: GrammarLike = DEFAULT_GRAMMAR,
    genes: PathLike | None = None,
    sites: PathLike | None = None,
    genetic_code: str | int = "standard",
    max_rounds: int | None = None,
    seed: int = SEED,
    on_round: OnRound = None,
    on_error: OnError = None,
) -> NeutralModel:
    """Fit the grammar and the lengths of the tree, in one pass over the data.

    The neutral sites are the fourfold degenerate ones of the file `genes`, or those in the file `sites`, or else all.
    `max_rounds` and `on_round` are as for `train`.
    """
    if genes and sites:
        raise XrateError("give only one of --genes and --neutral-sites")
    source = Source.of(alignments, tree := as_tree(tree), on_error)
    topology = tree or source.tree
    if topology is None:
        raise TreeError("a neutral model needs the species tree: give it with --newick FILE, or tree= in Python")
    start = as_grammar(grammar)
    model = start.compiled(only_grammar(start.expand([source.first])))
    require_neutral(model)

    path = os.fspath(genes or sites or "")
    choose: SiteChoice | None = None
    if genes:
        exons = _coding_exons(path)
        intervals = source.placed(exons)
        choose = FourfoldSites(exons, intervals, str(genetic_code))
    elif sites:
        intervals = source.placed([each.interval for each in read_features(path)])
        choose = partial(in_intervals, intervals)

    def count(data: Source) -> CountedSites:
        spelt = data.spelt(topology)
        return count_sites(data.fragments(spelt), data.species, spelt, [model], choose, _MOST_LETTERS, seed, on_error)

    counted = source.in_one_pass(count)
    if choose and (mismatch := source.mismatch(intervals, path)):
        raise mismatch
    _check_counts(counted, source, path)
    fit = train(start, [counted.alignment], fit_branches=True, max_rounds=max_rounds, seed=seed, on_round=on_round)
    fitted = fit.alignments[0].tree
    assert fitted is not None
    if not model.depends_on_root and not model.grammar.hybrids:
        fitted = _with_root_halfway(fitted)
    return NeutralModel(fit.grammar, fitted, fit.log_likelihood, fit.sites, counted.sites)
