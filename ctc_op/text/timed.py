"""The pickles of release 892438c name this module."""

from ctc_op import TextWord

__all__ = ["TextWord"]
