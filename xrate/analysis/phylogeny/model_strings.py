"""The field's names for substitution models, such as `GTR+FO+I+G4`, as presets with options."""

import re
from typing import NamedTuple

from xrate.analysis.grammars import PhyloGrammar
from xrate.analysis.loading import load_grammar
from xrate.language.presets import PRESET_FOLDER, preset_path
from xrate.model.errors import XrateError, suggestion

# The option `ties` of the preset gtr, with the model's names for unequal and for equal base frequencies.
TIES = {
    "000000": ("F81", "JC"),
    "010010": ("HKY", "K80"),
    "010020": ("TN", "TNe"),
    "012210": ("K81u", "K81"),
    "010212": ("TPM2u", "TPM2"),
    "012012": ("TPM3u", "TPM3"),
    "012230": ("TIM", "TIMe"),
    "010232": ("TIM2", "TIM2e"),
    "012032": ("TIM3", "TIM3e"),
    "012314": ("TVM", "TVMe"),
    "012345": ("GTR", "SYM"),
}
PROTEIN_PRESETS = {
    **{name: name.lower() for name in ("LG", "WAG", "JTT", "Dayhoff", "cpREV", "mtZOA")},
    **{name: name.lower() for name in ("DCMut", "JTTDCMut", "Blosum62", "PMB", "VT")},
    **{name: name.lower() for name in ("mtMAM", "mtART", "mtMet", "mtVer", "mtInv")},
    **{name: name.lower() for name in ("rtREV", "HIVb", "HIVw", "FLU", "FLAVI")},
    "mtREV": "mtrev24",
    **{f"Q.{name}": f"q-{name}" for name in ("pfam", "mammal", "bird", "insect", "plant", "yeast")},
}
_IRREVERSIBLE = "UNREST"
_PRESETS_OF_TIES = {"000000": "f81", "010010": "hky85"}
_TIES_OF = {name: ties for ties, names in TIES.items() for name in names}
_ALIASES = {
    **{"JC69": "JC", "K2P": "K80", "HKY85": "HKY", "TN93": "TN", "TrN": "TN", "K3P": "K81", "K3Pu": "K81u"},
    **{"TPM1": "K81", "TPM1u": "K81u", "TIM1": "TIM", "mtREV24": "mtREV"},
}
_SPELLINGS = {name.lower(): name for name in (*_TIES_OF, *PROTEIN_PRESETS, _IRREVERSIBLE)}
_SPELLINGS |= {alias.lower(): name for alias, name in _ALIASES.items()}
_FREQUENCIES = {"F": "counted", "FO": "fitted", "FQ": "model"}
_TERM = re.compile(
    r"(?P<frequencies>F[OQ]?)|(?P<profiles>C[1-6]0)|(?P<invariant>I)|(?P<rates>[GR](?:[1-9][0-9]?)?)|(?P<ascertainment>ASC)"
)
_TERMS_KNOWN = "+F, +FO, +FQ, +C10 to +C60, +I, +G, +R and +ASC"


class ModelString(NamedTuple):
    """Each field is a term as it is written, such as `FO` or `G4`, or is empty."""

    matrix: str
    frequencies: str = ""
    profiles: str = ""
    invariant: str = ""
    rates: str = ""
    ascertainment: str = ""

    def __str__(self) -> str:
        return "+".join(filter(None, self))

    @property
    def is_protein(self) -> bool:
        return self.matrix in PROTEIN_PRESETS

    def _preset(self) -> tuple[str, dict[str, str]]:
        if self.is_protein:
            return PROTEIN_PRESETS[self.matrix], {}
        if self.matrix == _IRREVERSIBLE:
            return "irrev", {"gamma": "1"}
        ties = _TIES_OF[self.matrix]
        options = {"pi": "counted" if self.matrix == TIES[ties][0] else "model"}
        return (_PRESETS_OF_TIES[ties], options) if ties in _PRESETS_OF_TIES else ("gtr", options | {"ties": ties})

    def grammar(self) -> PhyloGrammar:
        preset, options = self._preset()
        if self.frequencies:
            options["pi"] = _FREQUENCIES[self.frequencies]
        if self.invariant:
            options["invariant"] = "1"
        if self.rates:
            options["gamma" if self.rates[0] == "G" else "rates"] = self.rates[1:]
        if not self.profiles:
            return load_grammar(preset_path(preset), options=options)
        parts = (PRESET_FOLDER / f"parts/{self.profiles.lower()}.inc", PRESET_FOLDER / f"{preset}.eg")
        return load_grammar("".join(part.read_text() for part in parts), options=options)


def _conflict(model: ModelString) -> str:
    if model.profiles and not model.is_protein:
        return f"+{model.profiles} is for amino acids"
    if model.profiles and (model.frequencies or model.invariant):
        return f"+{model.profiles} does not go with +{model.frequencies or model.invariant}"
    if model.ascertainment and model.invariant:
        return "+ASC is for data with no invariant sites, so it does not go with +I"
    if model.frequencies == "FQ" and model.is_protein:
        return "+FQ is for bases"
    if model.frequencies and model.matrix == _IRREVERSIBLE:
        return "UNREST always fits its own frequencies"
    return ""


def parse_model(text: str) -> ModelString:
    """Case does not matter, and `+G` and `+R` have four classes unless a number follows."""
    if "{" in text:
        raise XrateError(f"the model {text} has values in braces; give them with --fix, as in --fix alpha=0.5")
    matrix, *terms = (part.strip() for part in text.split("+"))
    if matrix.lower() not in _SPELLINGS:
        hint = suggestion(matrix.upper(), _SPELLINGS.values()) or "; a preset or a file goes with -g"
        raise XrateError(f"unknown model {matrix!r}{hint}")
    fields: dict[str, str] = {}
    for term in map(str.upper, terms):
        found = _TERM.fullmatch(term)
        if not found or not found.lastgroup:
            raise XrateError(f"the model {text} has the unknown term +{term}; there are {_TERMS_KNOWN}")
        if found.lastgroup in fields:
            raise XrateError(f"the model {text} has both +{fields[found.lastgroup]} and +{term}")
        fields[found.lastgroup] = f"{term}4" if term in ("G", "R") else term
    model = ModelString(_SPELLINGS[matrix.lower()], **fields)
    if conflict := _conflict(model):
        raise XrateError(f"in the model {text}, {conflict}")
    return model
