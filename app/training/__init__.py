"""Trains a model from charts, evaluates it, and decides whether it may replace the live one.

Start at `dispatch.trainer_for`. The commands, the REST jobs and the pages all train through the `Trainer` it returns.
"""
