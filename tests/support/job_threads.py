"""Jobs that do their real work in a thread of the test, which saves starting a process for each."""

import threading
from functools import partial

from app.cache.stored_site import SiteWithStore
from app.jobs.runner import Jobs, carry_out
from app.jobs.work import do_job


class JobThreads:
    """Clear `may_run` to hold each job at its start. Set `charts` to have them as the FHIR server's."""

    def __init__(self, monkeypatch):
        self.may_run, self.charts, self._threads = threading.Event(), None, []
        self.may_run.set()
        monkeypatch.setattr(Jobs, "_launch", lambda jobs, job_id: self._launch(jobs._settings, job_id))

    def finish(self):
        self.may_run.set()
        for thread in self._threads:
            thread.join()

    def _launch(self, settings, job_id):
        self._threads.append(threading.Thread(target=self._run, args=[SiteWithStore(settings), job_id]))
        self._threads[-1].start()

    def _run(self, site, job_id):
        if self.charts is not None:
            site.open = lambda name: _InMemory(self.charts)
        self.may_run.wait()
        carry_out(site.database, job_id, partial(do_job, site))
        site.database.close()


class _InMemory:
    caveats = ()

    def __init__(self, charts):
        self._charts = {chart.patient.id: chart for chart in charts}

    def patient_ids(self):
        return list(self._charts)

    def chart(self, patient_id, at=None):
        return self._charts[patient_id]
