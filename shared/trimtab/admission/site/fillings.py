"""To be deleted once its importers have moved to `applied`."""

from trimtab.admission.site.applied import AppliedDefault as Filling
from trimtab.admission.site.applied import Places, less, recorded

__all__ = ["Filling", "Places", "less", "recorded"]
