"""The pickles of release 9d810ec name this module."""

from ctc_op import TextLine, TextWord, Word

__all__ = ["TextLine", "TextWord", "Word"]
