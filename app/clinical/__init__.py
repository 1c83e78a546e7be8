"""Scores and definitions: pure functions over a Grid.

`course.Course` is the way in. `tables/` has each published score on plain values, and the modules here find those
values in a chart.
"""
