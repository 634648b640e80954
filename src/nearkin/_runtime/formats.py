"""The one version number of all that nearkin saves: pickles and index files."""

FORMAT = 3


def check_format(version: int, what: str) -> None:
    if version > FORMAT:
        raise ValueError(
            f"{what} has format version {version}, but this nearkin reads up to {FORMAT}. "
            "It was written by a newer nearkin, so upgrade, or else it is damaged."
        )
