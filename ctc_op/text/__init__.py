"""Vocabularies, spelling, timed words and their files. Nothing here knows of scores."""
