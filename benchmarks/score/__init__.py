"""Scores advice by what happens when it is followed, against doing nothing. `verdicts.py` has the definitions."""
