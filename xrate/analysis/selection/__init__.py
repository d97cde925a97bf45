"""Tests for natural selection on coding genes."""
