"""The file from which a stopped search goes on."""

import json
import os
import time
from collections import Counter
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from typing import Any

import numpy as np

from xrate.formats.files import is_stream, read_text, write_text
from xrate.learn.search.joint_fit import JointFit
from xrate.learn.search.partition import Partition
from xrate.learn.search.stages import Stage
from xrate.model.errors import Origin, XrateError
from xrate.model.tree import Tree

_FORMAT = "xtree checkpoint"
_VERSION = 1
_SECONDS_BETWEEN_REPLICATES = 5.0


@dataclass
class Stored:
    """What is stored. The first three have an item for each partition, and `split_counts` is keyed in hexadecimal."""

    models: list[str] = field(default_factory=list)
    candidates: list[list[Any]] = field(default_factory=list)
    values: list[dict[str, float]] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    lengths: list[float] = field(default_factory=list)
    time_unit: float = 1.0
    rounds: int = 0
    idle: int = 0
    replicates: int = 0
    split_counts: dict[str, int] = field(default_factory=dict)


class Checkpoint:
    """With no `path`, it keeps nothing. `job` is all that decides the result; a file for another job is an error."""

    def __init__(self, path: str | None, job: object) -> None:
        self.path = path
        self.job = sha256(repr(job).encode(errors="surrogateescape")).hexdigest()[:24]
        self.stored = Stored()
        self._saved_at = time.monotonic()
        if path and is_stream(path):
            raise XrateError("a checkpoint must be an ordinary file", Origin(path))
        if path and os.path.exists(path) and os.path.getsize(path):
            self.stored = self._read(path)

    def _read(self, path: str) -> Stored:
        try:
            stored = json.loads(read_text(path))
            is_ours = stored["format"] == _FORMAT
            if is_ours and stored["version"] > _VERSION:
                raise XrateError("this checkpoint is from a later release", Origin(path))
            if is_ours and stored["job"] != self.job:
                raise XrateError("this checkpoint is for other data or options; name another file", Origin(path))
            return Stored(**stored["progress"])
        except (json.JSONDecodeError, KeyError, TypeError):
            raise XrateError("this file is not the checkpoint of a tree search", Origin(path)) from None

    def _save(self) -> None:
        if self.path:
            stored = {"format": _FORMAT, "version": _VERSION, "job": self.job, "progress": asdict(self.stored)}
            write_text(self.path, json.dumps(stored) + "\n")
        self._saved_at = time.monotonic()

    def stage(self, partitions: list[Partition], shortest: float) -> Stage:
        """The stored one, for partitions under the stored models."""
        stored = self.stored
        tree = Tree(tuple(stored.parents), tuple(stored.names), np.array([np.nan, *stored.lengths]))
        pairs = zip(partitions, stored.values, strict=True)
        valued = [each.with_values(np.array([values[name] for name in each.space.names])) for each, values in pairs]
        return Stage(JointFit(valued, tree, stored.time_unit, shortest).on_tree(tree), stored.rounds, stored.idle)

    def keep_stage(self, stage: Stage) -> None:
        stored, fit = self.stored, stage.fit
        stored.values = [dict(zip(each.space.names, each.values.tolist(), strict=True)) for each in fit.partitions]
        stored.parents, stored.names = list(fit.tree.parents), list(fit.tree.names)
        stored.lengths, stored.time_unit = fit.tree.lengths[1:].tolist(), fit.time_unit
        stored.rounds, stored.idle = stage.rounds, stage.idle
        self._save()

    def replicates(self, wanted: int) -> tuple[int, Counter[int]]:
        """How many of the full bootstrap's are done, and how often they had each split of the tree."""
        if self.stored.replicates > wanted:
            return 0, Counter()
        counts = {int(split, 16): count for split, count in self.stored.split_counts.items()}
        return self.stored.replicates, Counter(counts)

    def keep_replicates(self, done: int, counts: Counter[int], is_last: bool) -> None:
        if is_last or time.monotonic() - self._saved_at > _SECONDS_BETWEEN_REPLICATES:
            self.stored.replicates = done
            self.stored.split_counts = {f"{split:x}": count for split, count in counts.items()}
            self._save()
