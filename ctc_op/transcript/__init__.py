"""Timed words and lines, cues, and their file formats. Nothing here knows of scores."""
