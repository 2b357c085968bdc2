"""Preventing data leakage: anything about the test patients that reaches training inflates the score.

splits.py           a patient's slices stay on one side of every split
training_record.py  a model remembers what it was trained on, so that it is never tested on that
external.py         a second data set, without the patients that it shares with the first
shortcut.py         how much of the score remains when the tumour is hidden
"""
