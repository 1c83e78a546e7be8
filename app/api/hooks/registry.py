"""The list of hooks. To add one, subclass `PatientHook` in a module of this package and name it here."""

from app.api.hooks.base import PatientHook
from app.api.hooks.patient_view import PatientView

HOOKS: list[type[PatientHook]] = [PatientView]
