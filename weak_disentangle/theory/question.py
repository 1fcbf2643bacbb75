from weak_disentangle.supervision.guarantees import guarantees  # noqa: F401
