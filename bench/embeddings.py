"""Sentence embeddings of dictionary definitions, made by public models."""

import gzip
import re

import numpy as np

# Fewer words than this are mostly cross-references, and more would slow the models for little gain.
WORDS = range(5, 14)
MARKUP = re.compile(r"\[[^\]]*\]|\\[^\\\n]*\\|--\S+")  # sources, pronunciations and authors
BATCH = 20_000  # sentences


def definitions(folder, count):
    """Distinct sentences from the GCIDE dictionary, as Debian's dict-gcide unpacks into `folder`."""
    text = gzip.decompress((folder / "usr/share/dictd/gcide.dict.dz").read_bytes()).decode("latin-1")
    prose = " ".join(MARKUP.sub(" ", text).split())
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


def _word_means(model, sentences, columns=None):
    """Each sentence's mean input embedding, at unit length. `columns` keeps so many principal components."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from scipy.sparse import csr_array
    from tokenizers import Tokenizer

    name = f"sentence-transformers/{model}"
    words = load_file(hf_hub_download(name, "model.safetensors"))["embeddings.word_embeddings.weight"]
    if columns:
        words = words @ np.linalg.eigh(np.cov(words.T, dtype=np.float32))[1][:, -columns:]
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.no_padding()
    X = np.empty((len(sentences), words.shape[1]), np.float32)
    for start in range(0, len(X), BATCH):
        batch = tokenizer.encode_batch_fast(sentences[start : start + BATCH], add_special_tokens=False)
        tokens = np.concatenate([sentence.ids for sentence in batch])
        starts = np.cumsum([0, *map(len, batch)])
        sums = csr_array((np.ones(len(tokens), np.float32), tokens, starts), (len(batch), len(words))) @ words
        X[start : start + BATCH] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return X


def averaged(model, count):
    """A reader of each sentence's mean input embedding, which takes seconds."""
    return lambda folder: (_word_means(model, definitions(folder, count)), None)


def million_sentences(folder):
    """The same in 256 columns, for sentences and clauses of Debian's dictionaries and manuals."""
    texts = [gzip.decompress(path.read_bytes()) for path in folder.rglob("*.dict.dz")]
    texts += [path.read_bytes() for pattern in ("*.rst.txt", "*.pod") for path in folder.rglob(pattern)]
    clauses = {
        " ".join(words)
        for text in texts
        for clause in re.split(r"[.;:]\s|\n\n", MARKUP.sub(" ", text.decode("latin-1").lower()))
        if 4 <= len(words := re.findall("[a-z]+", clause)) <= 40
    }
    drawn = np.random.default_rng(0).permutation(np.array(sorted(clauses), object))[:1_005_000]
    return _word_means("all-MiniLM-L6-v2", drawn.tolist(), 256), None
