"""The pickles of release 892438c name this module."""

from ctc_op import TextAlignment, TextWord

__all__ = ["TextAlignment", "TextWord"]
