"""A study of selection in any number of genes, each of which is fitted apart."""

import hashlib
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

from xrate.analysis.alignments import AlignmentsLike, as_tree
from xrate.analysis.arguments import PathLike
from xrate.analysis.grammars import STAND_IN, PhyloGrammar
from xrate.analysis.loading import GrammarLike
from xrate.analysis.selection import plan as plans
from xrate.analysis.selection.checkpoint import Checkpoint, key_of
from xrate.analysis.selection.collection import Selection
from xrate.analysis.selection.gene import failed, study_gene
from xrate.analysis.selection.plan import Plan
from xrate.analysis.selection.reading import each_gene
from xrate.analysis.selection.results import GeneSelection
from xrate.analysis.training_plan import TrainingKeywords, TrainingPlan
from xrate.analysis.trees import TreeOptions
from xrate.language.writer import format_grammars
from xrate.learn.options import SEED
from xrate.model.alignment import Alignment
from xrate.model.alphabet import DEFAULT_GAPS
from xrate.model.errors import XrateError, plural
from xrate.model.tree import Tree
from xrate.runtime.cluster import distributed_map

log = logging.getLogger("xrate")

# The usual pseudo waiting time would keep dN/dS from the large values at which its likelihood is often highest.
_PSEUDOCOUNTS = (1e-9, 0.0, 0.0)


def _digest(grammar: PhyloGrammar) -> str:
    text = format_grammars(grammar.expand([STAND_IN])) + " ".join(sorted(grammar.fixed))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _results(plan: Plan, genes: Iterable[Alignment | XrateError], done: Checkpoint | None) -> Iterator[GeneSelection]:
    """In order. Only the genes that are not `done` are sent to be fitted."""
    waiting: deque[tuple[str, Callable[[], GeneSelection] | None]] = deque()

    def new_genes() -> Iterator[Alignment]:
        for gene in genes:
            if isinstance(gene, XrateError):
                waiting.append(("", partial(failed, gene)))
                continue
            key = key_of(gene, plan.settings)
            if done is not None and key in done:
                waiting.append((key, partial(done.__getitem__, key)))
            else:
                waiting.append((key, None))
                yield gene

    def known_already() -> Iterator[GeneSelection]:
        while waiting and (recall := waiting[0][1]):
            waiting.popleft()
            yield recall()

    for result in distributed_map(partial(study_gene, plan), new_genes(), lambda _: False):
        yield from known_already()
        key, _ = waiting.popleft()
        if done is not None and not result.error:
            done.add(key, result)
        yield result
    yield from known_already()


def _watched(results: Iterable[GeneSelection], on_gene: Callable[[GeneSelection], object]) -> Iterator[GeneSelection]:
    for result in results:
        on_gene(result)
        yield result


def test_selection(
    alignments: AlignmentsLike,
    tests: str | Iterable[str] | None = None,
    *,
    tree: Tree | PathLike | None = None,
    null: GrammarLike | None = None,
    alternative: GrammarLike | None = None,
    frequencies: str | None = None,
    robust: bool = False,
    each_branch: bool = False,
    branches: bool = False,
    pairwise: bool = False,
    posteriors: bool = True,
    reference: str | None = None,
    options: Mapping[str, Any] | None = None,
    fix: Mapping[str, float | None] | None = None,
    genetic_code: str | int | None = None,
    mask_stops: bool = False,
    format: str | None = None,
    gaps: str = DEFAULT_GAPS,
    trees: TreeOptions | None = None,
    restarts: int = 0,
    seed: int = SEED,
    checkpoint: PathLike | None = None,
    on_gene: Callable[[GeneSelection], object] | None = None,
) -> Selection:
    """Test each alignment of codons, or each in some files, for selection. The keywords are the options of `xselect`.

    `tests` are by default "m8", and "branch-site" where the tree marks branches. `null` and `alternative` are a pair
    of your own grammars. Without `posteriors`, Bayes empirical Bayes is left out. A gene that fails has a result too,
    with its `error`. Finished genes are added to the file `checkpoint`, and are not fitted again. `on_gene` is given
    each result as it comes, before it has its q-values.
    """
    tree = as_tree(tree)
    model_options = {name.lower(): value for name, value in (options or {}).items()}
    if frequencies is not None:
        model_options["frequencies"] = frequencies
    if robust:
        model_options = plans.ROBUST | model_options
    keywords = {"options": model_options, "fix": fix, "genetic_code": genetic_code, "mask_stops": mask_stops}

    chosen = plans.chosen_tests(tests, each_branch, has_own=null is not None or alternative is not None)
    names = plans.models_of(chosen.values())
    if branches or pairwise:
        names.append(plans.ONE_RATIO)
    if branches:
        names.append(plans.FREE_RATIO)
    models = plans.load_presets(names, **keywords)
    own = {}
    if null is not None or alternative is not None:
        own = plans.load_own(null, alternative, **keywords)
        name = own[plans.OWN_ALTERNATIVE].expand([STAND_IN])[0].name
        chosen[f"own-{name}" if name in plans.TESTS else name] = plans.Hypotheses(plans.OWN_NULL, plans.OWN_ALTERNATIVE)

    trees = replace(trees or TreeOptions(), on_tree=None)
    training = TrainingKeywords(
        fit_branches=True, pseudocounts=_PSEUDOCOUNTS, restarts=restarts, seed=seed, trees=trees
    )
    settings = {
        "tests": list(chosen),
        "own": list(map(_digest, own.values())),
        "models": keywords,
        "trees": {name: value for name, value in vars(trees).items() if value != getattr(TreeOptions, name)},
        "others": [tests is None, each_branch, branches, pairwise, posteriors, reference, restarts, seed],
    }
    plan = Plan(
        tests=chosen,
        models=models | own,
        training=TrainingPlan.of(training),
        chooses_tests=tests is None and not own and not each_branch,
        each_branch=each_branch,
        pairwise=pairwise,
        posteriors=posteriors,
        reference=reference,
        settings=settings,
    )
    plan.check()

    genes = each_gene(alignments, format, gaps)
    if tree is not None:
        genes = (gene if isinstance(gene, XrateError) else gene.with_tree(tree) for gene in genes)
    with ExitStack() as stack:
        done = None if checkpoint is None else stack.enter_context(closing(Checkpoint(os.fspath(checkpoint))))
        if done:
            log.info(f"Going on from {done.path}, which holds {plural(len(done), 'finished gene')}")
        results = _results(plan, genes, done)
        return Selection(_watched(results, on_gene) if on_gene else results)


test_selection.__test__ = False  # type: ignore[attr-defined]  # or pytest would run it in any file that imports it
