"""The pickles of release 9d810ec name this module."""

from ctc_op import TextAlignment

__all__ = ["TextAlignment"]
