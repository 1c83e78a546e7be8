"""Builds the Course that a predictor reads, from a story or from charts."""

from app.chart.grid import Grid
from app.chart.stays import all_stays, stay_at
from app.clinical.course import Course
from tests.support.story import seconds


def course_of(story, at=0):
    """Return a story's course as a live assessment sees it at this hour."""
    return live_course(story.chart(), seconds(at))


def live_course(chart, time):
    """Return a chart's course as a live assessment sees it at this time."""
    return Course(Grid([stay_at(chart, time)]))


def batch_course(*charts):
    """Return the course of every stay of these charts, as a batch sees them."""
    return Course(Grid([stay for chart in charts for stay in all_stays(chart)]))
