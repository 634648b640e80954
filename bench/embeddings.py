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


def averaged(model, count):
    """A reader of each sentence's mean input embedding, which takes seconds."""

    def read(folder):
        from huggingface_hub import hf_hub_download
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer

        name = f"sentence-transformers/{model}"
        words = load_file(hf_hub_download(name, "model.safetensors"))["embeddings.word_embeddings.weight"]
        tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
        sentences = tokenizer.encode_batch(definitions(folder, count), add_special_tokens=False)
        X = np.array([words[np.trim_zeros(sentence.ids)].mean(0) for sentence in sentences])  # 0 pads
        return X / np.linalg.norm(X, axis=1, keepdims=True), None

    return read
