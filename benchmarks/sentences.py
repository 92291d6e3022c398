"""Streams of sentence embeddings: the docstrings of Python's standard library, labelled by package."""

import ast
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.streams import Stream, Suite
from marginstream.cluster.numeric.arrays import Float64Array

MODEL_ID = "Xenova/all-MiniLM-L6-v2"  # An ONNX copy of sentence-transformers/all-MiniLM-L6-v2 (Apache 2.0).
PACKAGES_BY_STREAM = {
    "sentence embeddings": "tkinter email logging asyncio unittest importlib xml _pydecimal.py",
    "more sentence embeddings": "multiprocessing http urllib pathlib idlelib turtle.py mailbox.py tarfile.py",
}
BATCH_SIZE, MAX_TOKENS = 64, 64


def make_embedding_suite() -> Suite:
    return {name: _make_stream(packages.split()) for name, packages in PACKAGES_BY_STREAM.items()}


def embed_texts(texts: Sequence[str]) -> Float64Array:
    """Return mean-pooled unit vectors, of shape (texts, 384). The first call downloads the model."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Padding, Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL_ID, "tokenizer.json")).compile()
    session, pooled_batches = InferenceSession(hf_hub_download(MODEL_ID, "onnx/model.onnx")), []
    for start in range(0, len(texts), BATCH_SIZE):
        encodings = tokenizer.encode_batch(
            list(texts[start : start + BATCH_SIZE]), padding=Padding(), truncation=Truncation(MAX_TOKENS)
        )
        token_ids = np.array([encoding.ids for encoding in encodings])
        mask = np.array([encoding.attention_mask for encoding in encodings])
        inputs = {"input_ids": token_ids, "attention_mask": mask, "token_type_ids": np.zeros_like(token_ids)}
        hidden_states = session.run(None, inputs)[0]
        pooled_batches.append((hidden_states * mask[:, :, None]).sum(axis=1))
    vectors = np.concatenate(pooled_batches)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _make_stream(packages: Sequence[str]) -> Stream:
    """Embed the distinct docstrings of `packages` in random order. A true label is an index in `packages`."""
    labels = {text: index for index, package in enumerate(packages) for text in _read_docstrings(package)}
    order = np.random.default_rng(0).permutation(len(labels))
    return Stream(embed_texts(list(labels))[order], np.array(list(labels.values()))[order])


def _read_docstrings(package: str) -> Iterator[str]:
    """Yield the function and class docstrings of `package`, a directory or file in the standard library."""
    root = Path(sysconfig.get_path("stdlib"), package)
    for path in sorted(root.rglob("*.py")) if root.is_dir() else [root]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and (text := ast.get_docstring(node)):
                yield text
