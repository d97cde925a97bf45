#!/usr/bin/env python3
"""The accuracy of `xcons`: beside PHAST's programs, on simulated neutral data, and at CpGs.

usage: conservation_checks.py DATA [scores|lineages|features|models|elements|calibration|cpg...]

DATA holds genome/. The other inputs are the examples of Debian's package phast.
"""

import contextlib
import gzip
import lzma
import re
import sys
import tempfile
from functools import reduce
from itertools import product
from pathlib import Path

import numpy as np
from harness import phast_model, read_wiggle, timed

import xrate

EXAMPLES = Path("/usr/share/doc/phast/examples")
LRT = ("--method", "LRT", "--mode", "CONACC")


def example(name):
    packed = EXAMPLES / f"{name}.xz"
    Path(name).write_bytes(lzma.decompress(packed.read_bytes()) if packed.exists() else (EXAMPLES / name).read_bytes())
    return name


def plain_maf(data, name):
    Path(f"{name}.maf").write_bytes(
        b"##maf version=1\n" + gzip.decompress((data / f"genome/{name}.maf.gz").read_bytes())
    )
    return f"{name}.maf"


def hmrc():
    """Human, mouse, rat and cow, with PHAST's model of them and a name for the rodents."""
    Path("named.mod").write_text(timed("tree_doctor", "--name-ancestors", example("rev.mod")).output)
    return example("hmrc.ss"), "named.mod"


def xcons(*words):
    return timed("xcons", *words, "--threads", 1).output


def compare_scores(title, ours, theirs):
    """Return the positions where they differ."""
    mine, other = np.array([(ours[place], value) for place, value in theirs.items()]).T
    differ = np.abs(mine - other) > 0.02
    print(
        f"{title}: {1 - differ.mean():.2%} of {len(other):,} scores within 0.02; of the other {differ.sum()}, "
        f"xcons's is larger at {(np.abs(mine) > np.abs(other))[differ].sum()}, "
        f"and {(mine < 0)[differ].sum()} are accelerated; at most {np.abs(mine - other).max():.3f} apart; "
        f"xcons scores {len(ours) - len(theirs)} more bases"
    )
    return [place for place, differs in zip(theirs, differ, strict=True) if differs]


def searched_scores(model, rows, clade=None):
    """The sizes of the scores at the highest peak among very many speeds, with no interpolation."""
    from scipy.special import log_ndtr

    def at(speeds):
        tree = model.tree.with_lengths(model.tree.lengths * speeds)
        return xrate.site_likelihoods(model.grammar, xrate.Alignment(rows, tree)).by_site

    speeds = np.exp([-20, *np.linspace(-3, 7, 61 if clade else 1001)])
    single = np.max([at(speed) for speed in speeds], axis=0)
    gains = single - at(1.0)
    if clade:
        is_inside = np.zeros(len(model.tree), bool)
        is_inside[model.tree.subtree(model.tree.find(clade))] = True
        gains = reduce(np.maximum, (at(np.where(is_inside, *pair)) for pair in product(speeds, speeds))) - single
    return -(np.log(2) + log_ndtr(-np.sqrt(2 * np.maximum(gains, 0)))) / np.log(10)


def settle(alignments, model, places, ours, theirs, clade=None):
    """Which program is nearer to the highest peak, where they differ."""
    columns = {}
    for each in alignments:
        for column in np.flatnonzero(np.isin(each.boundaries[1:], places) & each.reference_residues()):
            columns[each.boundaries[column + 1]] = {name: row[column] for name, row in each.rows.items()}
    rows = {name: "".join(columns[place][name] for place in places) for name in columns[places[0]]}
    best = searched_scores(model, rows, clade)
    mine, other = (np.abs(best - [abs(found[place]) for place in places]) for found in (ours, theirs))
    print(
        f"  a fine search is nearer to xcons at {(mine < other).sum()} of those; it is at most {mine.max():.3f} from "
        f"xcons, and {other.max():.3f} from phyloP"
    )


def scores(data):
    stem = data / "genome/mm9_chr10"
    ours = read_wiggle(xcons(f"{stem}.maf.gz", "--neutral", f"{stem}.mod"))
    theirs = read_wiggle(gzip.decompress(Path(f"{stem}.phylop.wig.gz").read_bytes()).decode())
    model = xrate.load_neutral(f"{stem}.mod")
    alignments = xrate.read_alignments(f"{stem}.maf.gz", tree=model.tree)
    settle(alignments, model, compare_scores("mm9_chr10", ours, theirs), ours, theirs)


def lineages(_):
    mammals, model = hmrc()
    alignments = xrate.read_alignments(mammals, reference="human")
    for clade in (None, "mouse-rat"):
        mine, other = (("--clade", clade), ("--subtree", clade)) if clade else ((), ())
        theirs = read_wiggle(timed("phyloP", *LRT, *other, "--wig-scores", model, mammals).output)
        ours = read_wiggle(xcons(mammals, "--neutral", model, *mine))
        if places := compare_scores(f"hmrc, lineage {clade}", ours, theirs):
            settle(alignments, xrate.load_neutral(model), places, ours, theirs, clade)


def features(_):
    mammals, model = hmrc()
    rng = np.random.default_rng(1)
    starts = np.sort(rng.integers(0, 70_000, 300))
    ranges = zip(starts, starts + np.exp(rng.uniform(np.log(10), np.log(3000), 300)).astype(int), strict=True)
    Path("in.bed").write_text("".join(f"human\t{start}\t{end}\tf{k}\n" for k, (start, end) in enumerate(ranges)))
    tests = {
        "whole tree": ((), ()),
        "rodents": (("--clade", "mouse-rat"), ("--subtree", "mouse-rat")),
        "their stem": (("--branch", "mouse-rat"), ("--branch", "mouse-rat")),
    }
    for name, (mine, other) in tests.items():
        lines = timed("phyloP", *LRT, *other, "--features", "in.bed", model, mammals).output.splitlines()[1:]
        theirs = {row[3]: (float(row[-2]), float(row[-1])) for row in map(str.split, lines)}
        lines = xcons(mammals, "--neutral", model, "--features", "in.bed", *mine).splitlines()[1:]
        tested = (row for row in map(str.split, lines) if row[4] != "0")
        found = [(float(row[-4]) / 2, float(row[-3]), *theirs[row[3]]) for row in tested]
        gain, score, other_gain, other_p = np.array(found).T
        apart = np.abs(gain - other_gain) > 0.01
        signs = ((score < 0) != np.signbit(other_p)) & (other_gain > 0.01)
        print(
            f"features, {name}: {(~apart).sum()} of {len(gain)} log-likelihood ratios within 0.01; "
            f"xcons's is higher at {(gain > other_gain)[apart].sum()} others; "
            f"from {(gain - other_gain).min():+.3f} to {(gain - other_gain).max():+.3f}; {signs.sum()} signs differ"
        )


def compare_models(title):
    ours, theirs = xrate.load_neutral("ours.mod"), xrate.load_neutral("phyloFit.mod")

    def splits(tree):
        lengths = {}
        for node in range(1, len(tree)):
            side = frozenset(tree.leaves_below(node))
            side = min(side, frozenset(tree.leaves_below(0)) - side, key=sorted)
            lengths[side] = lengths.get(side, 0) + tree.lengths[node]
        return lengths

    mine, other = splits(ours.tree), splits(theirs.tree)
    rates = [np.asarray(model.grammar.chains[0].rates.values) for model in (ours, theirs)]
    print(
        f"{title}: lengths within {max(abs(mine[side] - other[side]) for side in mine):.4f}, and rates within "
        f"{np.abs(rates[0] / rates[1] - 1).max():.2%}; phyloFit's lnL",
        re.search(r"LNL: (\S+)", Path("phyloFit.mod").read_text())[1],
    )


def fourfold_by_phast(maf, genes, tree):
    """Write phyloFit.mod. Return the number of sites, and the seconds that it all took."""
    codons = timed("msa_view", maf, "--4d", "--features", genes)
    Path("codons.ss").write_text(codons.output)
    sites = timed("msa_view", "codons.ss", "--in-format", "SS", "--out-format", "SS", "--tuple-size", 1)
    Path("sites.ss").write_text(sites.output)
    fit = timed("phyloFit", "--tree", tree, "--msa-format", "SS", "sites.ss")
    return int(re.search(r"LENGTH = (\d+)", sites.output)[1]), codons.seconds + sites.seconds + fit.seconds


def fourfold(title, maf, genes, tree):
    count, _ = fourfold_by_phast(maf, genes, tree)
    model = xrate.fit_neutral(maf, tree, genes=genes)
    model.write("ours.mod")
    compare_models(title)
    print(f"  xcons's lnL {model.log_likelihood:.4f}, on {model.sites} sites against {count}")


def models(data):
    mammals, _ = hmrc()
    # PHAST drops the whole of a block that overlaps another, so both get the columns that it keeps.
    Path("chr22.fa").write_text(timed("msa_view", example("chr22.14500000-15500000.maf")).output)
    chr22, chr22_tree = "chr22.fa", "((hg17,(mm5,rn3)),galGal2,fr1);"
    for title, alignment, tree in (("hmrc", mammals, "((human,(mouse,rat)),cow);"), ("chr22", chr22, chr22_tree)):
        timed("phyloFit", "--tree", tree, alignment)
        model = xrate.fit_neutral(alignment, tree)
        model.write("ours.mod")
        compare_models(f"{title}, all sites")
        print(f"  xcons's lnL {model.log_likelihood:.4f}")

    maf, genes, tree = ztritici(data)
    forward = [line for line in Path(genes).read_text().splitlines(True) if "\t+\t" in line]
    Path("forward.gtf").write_text("".join(forward))
    fourfold("ztritici_chr8, fourfold sites of the forward strand", maf, "forward.gtf", tree)
    fourfold("ztritici_chr8, fourfold sites", maf, genes, tree)


def ztritici(data):
    """With the names and groups that msa_view needs."""
    genes = gzip.decompress((data / "genome/ztritici_chr8.gtf.gz").read_bytes()).decode()
    coding = [line.replace("name ", "transcript_id ") for line in genes.splitlines(True) if "\tCDS\t" in line]
    Path("genes.gtf").write_text("".join(f"Ztritici_IPO323.{line}" for line in coding))
    tree = re.sub(r":[\d.]+", "", (data / "genome/ztritici_chr8.nh").read_text()).strip()
    return plain_maf(data, "ztritici_chr8"), "genes.gtf", tree


def elements(data):
    mammals, model = hmrc()
    cases = {"hmrc": (mammals, model), "mm9_chr10": (plain_maf(data, "mm9_chr10"), data / "genome/mm9_chr10.mod")}
    phast_model((data / "genome/ztritici_chr8.nh").read_text())
    cases["ztritici_chr8"] = plain_maf(data, "ztritici_chr8"), "neutral.mod"
    for name, (alignment, model) in cases.items():
        settings = ("--target-coverage", 0.3, "--expected-length", 45)
        words = ("--estimate-rho", "fit", "--most-conserved", "peer.bed", alignment, model)
        theirs = read_wiggle(timed("phastCons", *settings, *words).output)
        lengths = [xrate.load_neutral(f"fit.{kind}.mod").tree.lengths[1:].sum() for kind in ("cons", "noncons")]
        other = {tuple(map(int, line.split()[1:3])) for line in Path("peer.bed").read_text().splitlines()}
        found = xrate.score_conservation(alignment, model, scores=False, conservation=True, elements=True)
        mine = {(each.start, each.end) for each in found.elements}
        bases = [{place for pair in ranges for place in range(*pair)} for ranges in (mine, other)]
        ((positions, values),) = found.conservation.values()
        ours = dict(zip((positions + 1).tolist(), values.tolist(), strict=True))
        print(
            f"{name}: rho {found.rho:.4f} against {lengths[0] / lengths[1]:.4f}; "
            f"{len(mine)} elements against {len(other)}, {len(mine & other)} the same; "
            f"{len(bases[0] & bases[1]) / len(bases[0] | bases[1]):.2%} of their bases shared; posteriors within "
            f"{max(abs(ours[place] - value) for place, value in theirs.items()):.4f}"
        )
        given = xrate.score_conservation(alignment, model, scores=False, elements=True, rho=lengths[0] / lengths[1])
        same = {(each.start, each.end) for each in given.elements} & other
        print(f"  with phastCons's rho: {len(given.elements)} elements, {len(same)} the same")


def calibration(data):
    five = "(((a:0.25,b:0.25):0.2,c:0.45):0.1,(d:0.5,e:0.5):0.15);"  # an unchanged column just reaches p < 0.05
    cases = {
        "4 mammals": (xrate.load_neutral(example("rev.mod")), "mouse::rat"),
        "5 species": (xrate.load_neutral("jc69", five), "a::b"),
        "30 vertebrates": (xrate.load_neutral(data / "genome/mm9_chr10.mod"), "mm9::rn4"),
    }
    for name, (model, clade) in cases.items():
        print(f"{name}: {model.tree.lengths[1:].sum():.2f} substitutions per site")
        (drawn,) = xrate.simulate(model.grammar, model.tree, columns=100_000, seed=1)
        drawn = xrate.Alignment({leaf: drawn.rows[leaf] for leaf in model.tree.leaves_below(0)})
        Path("in.bed").write_text("".join(f"x\t{start}\t{start + 50}\n" for start in range(0, drawn.width, 50)))
        for lineage in (None, clade):
            for conservative in (False, True):
                found = xrate.score_conservation(
                    drawn, model, features="in.bed", clade=lineage, conservative=conservative
                )
                (track,) = found.scores.values()
                p_values = {
                    "bases": 10 ** -np.abs(track.values),
                    "features": np.array([each.p for each in found.features]),
                }
                for kind, values in p_values.items():
                    shares = ", ".join(f"{(values < level).mean():.4f} below {level}" for level in (0.05, 0.01))
                    print(f"{name}, {kind}, lineage {lineage}, conservative {conservative}: {shares}")


def evolved_with_cpg(tree, columns, rng, kappa=4.0, cpg=10.0):
    """Whole sequences in small steps of time, with no approximation of the context. a, c, g and t are 0 to 3."""

    def evolved(bases, time):
        bases = bases.copy()
        steps = int(time / 0.005) + 1
        for _ in range(steps):
            is_pair = (bases[:-1] == 1) & (bases[1:] == 2)
            in_pair = np.append(is_pair, False) | np.append(False, is_pair)
            draws = rng.random(columns) * (kappa + 2) * steps / time
            is_transition = (draws >= 2) & (draws < 2 + kappa * np.where(in_pair, cpg, 1))
            bases ^= (2 * is_transition + (draws < 1) + 3 * ((draws >= 1) & (draws < 2))).astype(np.int8)
        return bases

    by_node = [evolved(rng.integers(4, size=columns, dtype=np.int8), 1.0)]
    for node in range(1, len(tree)):
        by_node.append(evolved(by_node[tree.parents[node]], tree.lengths[node]))
    letters = np.frombuffer(b"acgt", np.uint8)
    return xrate.Alignment({tree.names[leaf]: letters[by_node[leaf]].tobytes().decode() for leaf in tree.leaves})


def shared_cpgs(alignment):
    """The positions of the Cs of CpGs that two species have. One that only one has is usually a new mutation."""
    letters = np.array([list(row.lower()) for row in alignment.rows.values()])[:, alignment.reference_residues()]
    counts = ((letters[:, :-1] == "c") & (letters[:, 1:] == "g")).sum(axis=0)
    return alignment.boundaries[0] + np.flatnonzero(counts >= 2)


def cpg(data):
    tree = xrate.read_tree(data / "genome/mm9_chr10.nh")
    primates = "(((hg:0.006,pt:0.007):0.013,pa:0.02):0.013,rm:0.032):0.1"
    mammals = f"({primates},(mm:0.08,rn:0.08):0.25,((cf:0.1,fc:0.1):0.06,bt:0.17):0.03);"
    simulated = evolved_with_cpg(xrate.read_tree(mammals), 200_000, np.random.default_rng(1))
    real = xrate.read_alignments(data / "genome/mm9_chr10.maf.gz", tree=tree)
    for name, alignments, topology in (("simulated", [simulated], mammals), ("mm9_chr10", real, tree)):
        pairs = np.concatenate(list(map(shared_cpgs, alignments)))
        for grammar in ("gtr:pi=counted", "cpg"):
            model = xrate.fit_neutral(alignments, topology, grammar=grammar)
            ((positions, values),) = xrate.score_conservation(alignments, model).scores.values()
            kinds = {"C": np.isin(positions, pairs), "G": np.isin(positions - 1, pairs)}
            kinds["other"] = ~(kinds["C"] | kinds["G"])
            found = [
                f"{kind} {(values[own] < np.log10(0.05)).mean():.1%} of {own.sum():,} (mean {values[own].mean():.2f})"
                for kind, own in kinds.items()
            ]
            print(
                f"{name}, {grammar}: accelerated at p < 0.05: {', '.join(found)}",
                model.grammar.parameters.get("cpg", ""),
            )


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    checks = {check.__name__: check for check in (scores, lineages, features, models, elements, calibration, cpg)}
    for chosen in sys.argv[2:] or checks:
        with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(temporary), xrate.use_threads(1):
            checks[chosen](folder)
