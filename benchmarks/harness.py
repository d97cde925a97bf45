"""Seeded inputs, and whole commands timed side by side."""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SCRIPTS = Path(sys.executable).parent


@dataclass
class Timing:
    seconds: float
    megabytes: float
    output: str


@dataclass
class Result:
    job: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    note: str = ""

    def row(self):
        peer = f"{self.peer_seconds:.2f} | {self.peer_seconds / self.seconds:.1f}x" if self.peer_seconds else " | "
        return f"| {self.job} | {self.seconds:.3g} | {self.peer} | {peer} | {self.note} |"


def timed(*command, repeats=1):
    """The fastest of some runs, in the current folder."""
    program = SCRIPTS / command[0] if (SCRIPTS / command[0]).exists() else command[0]
    best = None
    for _ in range(repeats):
        with open("stdout.txt", "w") as out, open("stderr.txt", "w") as err:
            began = time.perf_counter()
            child = subprocess.Popen(
                [program, *map(str, command[1:])], stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - began
        if status:
            raise RuntimeError(f"{command} failed: {Path('stderr.txt').read_text()[-500:]}")
        if best is None or seconds < best.seconds:
            best = Timing(seconds, usage.ru_maxrss / 1024, Path("stdout.txt").read_text())
    return best


def fit(*arguments, repeats=2):
    """Time a training run, and read its JSON."""
    timing = timed("xrate", *arguments, "-t", "fit.eg", "--json", "fit.json", "-q", repeats=repeats)
    return timing, json.loads(Path("fit.json").read_text())


def random_tree(leaves, seed, mean_length=0.08):
    """Unrooted, with unnamed inner nodes."""
    rng = np.random.default_rng(seed)
    parts = [f"t{leaf}" for leaf in range(leaves)]

    def take():
        return f"{parts.pop(rng.integers(len(parts)))}:{rng.gamma(2, mean_length / 2):.5f}"

    while len(parts) > 3:
        parts.append(f"({take()},{take()})")
    return f"({','.join([take() for _ in range(len(parts))])});"


def without_lengths(tree):
    return re.sub(r":[0-9.e-]+", "", tree)


def with_values(preset, values, *options):
    """Write a preset to true.eg with other values for some of its parameters."""
    Path("tiny.stk").write_text("# STOCKHOLM 1.0\nA acgcgagtctac\n//\n")
    timed("xrate", "tiny.stk", "-p", preset, "-x", "true.eg", *options)
    text = Path("true.eg").read_text()
    for name, value in values.items():
        text, found = re.subn(rf"\({name} [0-9.e-]+(?=[ )])", f"({name} {value}", text, count=1)
        assert found, name
    Path("true.eg").write_text(text)
    return "true.eg"


def simulate(grammar, tree, columns, seed, count=1):
    """A list of alignments, each a dictionary of rows."""
    Path("true.nwk").write_text(tree)
    text = timed("simgram", "-g", grammar, "-t", "true.nwk", "--columns", columns, "--seed", seed, "-n", count).output
    return [dict(re.findall(r"^([^#\s]\S*) +(\S+)$", part, re.M)) for part in text.split("//\n")[:-1]]


def write_stockholm(path, alignments, tree=None):
    header = "# STOCKHOLM 1.0\n" + (f"#=GF NH {tree}\n" if tree else "")
    Path(path).write_text(
        "".join(header + "".join(f"{n} {row}\n" for n, row in rows.items()) + "//\n" for rows in alignments)
    )


def write_fasta(path, rows):
    Path(path).write_text("".join(f">{name}\n{row.upper()}\n" for name, row in rows.items()))
