"""Turns texts into vectors with a sentence-transformers model in ONNX format.

`Embedder` needs the `embeddings` extra.
"""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from onceward.errors import missing_extra

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vectors = NDArray[np.float32]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
BATCH = 16


class Embedder:
    """Embeds texts on this machine. Only the first `MAX_TOKENS` tokens of a text are used."""

    def __init__(self, model: str) -> None:
        """Load `model` from a folder, or download it once from a Hugging Face repository."""
        os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        try:
            import onnxruntime
            from tokenizers import Padding, Tokenizer, Truncation
        except ImportError:
            raise missing_extra("Hybrid search", "embeddings") from None
        tokenizer = Tokenizer.from_file(_model_file(model, "tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = Truncation(max_length=MAX_TOKENS), Padding()
        self._tokenizer = tokenizer.compile()
        self._session = onnxruntime.InferenceSession(_model_file(model, "onnx/model.onnx"))

    def vectors(self, texts: Sequence[str]) -> "Vectors":
        """Return a matrix with one unit-length row for each text."""
        import numpy as np

        return np.vstack([self._batch(texts[i : i + BATCH]) for i in range(0, len(texts), BATCH)])

    def nearest(self, query: str, among: "Vectors", limit: int) -> list[int]:
        """Return the positions of the `limit` rows of `among` most like `query`, best first."""
        return [int(row) for row in (-(among @ self.vectors([query])[0])).argsort()[:limit]]

    def _batch(self, texts: Sequence[str]) -> "Vectors":
        import numpy as np

        encoded = self._tokenizer.encode_batch(list(texts))
        fields = {"input_ids": "ids", "token_type_ids": "type_ids"}
        inputs = {
            name: np.array([getattr(each, fields.get(name, name)) for each in encoded], np.int64)
            for name in (each.name for each in self._session.get_inputs())
        }
        sums = (self._session.run(None, inputs)[0] * inputs["attention_mask"][..., None]).sum(1)
        vectors: Vectors = (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32)
        return vectors


embedder = cache(Embedder)
"""Returns the shared `Embedder` for a model, so that a process loads each model once."""


def _model_file(model: str, name: str) -> str:
    if Path(model).is_dir():
        return str(Path(model, name).resolve(strict=True))
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, name)
    return cached if isinstance(cached, str) else hf_hub_download(model, name)
