"""Sentence embeddings of dictionary definitions, made by public models."""

import gzip
import re

import numpy as np

# Fewer words than this are mostly cross-references, and more would slow the models for little gain.
WORDS = range(5, 14)


def definitions(folder, count):
    """Distinct sentences from the GCIDE dictionary, as Debian's dict-gcide unpacks into `folder`."""
    text = gzip.decompress((folder / "usr/share/dictd/gcide.dict.dz").read_bytes()).decode("latin-1")
    prose = " ".join(re.sub(r"\[[^\]]*\]|\\[^\\\n]*\\|--\S+", " ", text).split())
    sentences = re.findall(r"(?<=\. )[A-Z][a-z ,;'-]+\.", prose)
    distinct = sorted({sentence for sentence in sentences if len(sentence.split()) in WORDS})
    return [distinct[i] for i in np.random.default_rng(0).permutation(len(distinct))[:count]]


def embedded(model, count):
    """A reader for the table of real data sets. It takes minutes."""

    def read(folder):
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer(f"sentence-transformers/{model}", device="cpu")
        return encoder.encode(definitions(folder, count), batch_size=128), None

    return read
