"""Exact probabilities of whole label sequences and of prefixes, for one utterance."""

from ctc_op.scoring.hypotheses import score_hypotheses
from ctc_op.scoring.prefixes import PrefixScorer

__all__ = ["PrefixScorer", "score_hypotheses"]
