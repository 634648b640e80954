from nearkin._search.metrics.space import Space

class CompiledMetric:
    transformed: int
    embedded: int
    symmetric: bool
    embedded_norm: str
    def __init__(self, space: Space) -> None: ...
