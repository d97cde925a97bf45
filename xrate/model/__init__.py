"""Immutable values: alphabets, alignments, trees and grammars."""
