"""A site that also takes `store` as a SOURCE. `Site` cannot, since this package imports it."""

from app.site import Site
from app.sources.source import STORE, ChartSource


class SiteWithStore(Site):
    """A Site that can also open `store`: the service's own copies of the charts."""

    def open(self, source: str) -> ChartSource:
        """Return the source that this name means."""
        if source != STORE:
            return super().open(source)
        from app.cache.kept_charts import KeptCharts  # the database's libraries are slow to import

        return KeptCharts(self)
