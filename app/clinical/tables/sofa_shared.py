"""The four organs that SOFA and SOFA-2 score from the same values, each version by its own cut-offs."""

from dataclasses import dataclass

import numpy as np

from app.chart.arrays import Floats
from app.clinical.tables.points import Flag, Number, look_up, present, worst
from app.terminology.bands import SCORES, Bands


@dataclass(frozen=True)
class SharedOrgans:
    """Respiration, coagulation, liver and CNS, by one version's bands."""

    bands: dict[str, Bands]

    def respiration(
        self,
        pf_ratio_mmhg: Number | None = None,
        sf_ratio: Number | None = None,
        ventilated: Flag = False,
        ecmo: Flag = False,
    ) -> Floats:
        """Score the lungs. A ratio earns 3 or 4 points only if `ventilated`, which includes high flow and CPAP."""
        with_support = look_up(self.bands, pf_ratio_ventilated=pf_ratio_mmhg, sf_ratio_ventilated=sf_ratio)
        without = look_up(self.bands, pf_ratio=pf_ratio_mmhg, sf_ratio=sf_ratio)
        return worst(np.where(ventilated, with_support, without), look_up(self.bands, ecmo=present(ecmo)))

    def coagulation(self, platelets_k_per_ul: Number) -> Floats:
        """Score the platelet count."""
        return self.bands["platelets"](platelets_k_per_ul)

    def liver(self, bilirubin_mg_per_dl: Number) -> Floats:
        """Score the total bilirubin."""
        return self.bands["bilirubin"](bilirubin_mg_per_dl)

    def cns(self, gcs: Number | None = None, gcs_motor: Number | None = None) -> Floats:
        """Score the Glasgow Coma Scale, or its motor part where the verbal part cannot be tested."""
        return look_up(self.bands, gcs=gcs, gcs_motor=gcs_motor)


BY_VERSION = {"1996": SharedOrgans(SCORES["sofa"]), "sofa-2": SharedOrgans(SCORES["sofa2"])}
