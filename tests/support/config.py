from trimtab.admission.config_digest import Digests, Freshness, digest_name, scope_of, watched_config


def freshness(workload, lookup, key):
    """As the restarter judges it from its caches."""
    if not watched_config(workload):
        return Freshness.FRESH
    scope = scope_of(workload, key)
    return scope.freshness(Digests.of(workload, digest_name(workload)).running, scope.digest(lookup))
