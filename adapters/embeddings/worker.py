"""The child process that turns texts into vectors, and scores them as answers to a query."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tokenizers

from talaria.adapters.child import serve
from talaria.adapters.embeddings.bert import Floats, Weights, graph_of
from talaria.adapters.embeddings.process import POOLING, TOKENIZER, WEIGHTS, model_file
from talaria.core.types import Json

TOKEN_LIMIT = 256  # of one passage, or of a query and a passage together
SCORING_THREADS = 2  # somebody waits for scores, while vectors are made in the background
SLOW_FUSIONS = ["SkipLayerNormFusion"]  # its kernel is slower than the two that it replaces


class OnnxModel:
    """It takes one text at a time: a batch needs padding, and 8-bit scales would differ with it."""

    def __init__(self, folder: Path, *, reranks: bool = False) -> None:
        self._tokenizer = _tokenizer(folder / TOKENIZER)
        pooling = json.loads((folder / POOLING).read_bytes()) if (folder / POOLING).exists() else {}
        self._first_token = pooling.get("pooling_mode_cls_token", False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        file = model_file(folder)
        self._weights = Weights(folder) if file == folder / WEIGHTS else None
        first_only = reranks or self._first_token
        graph = graph_of(self._weights, first_only=first_only) if self._weights else str(file)
        self._session = onnxruntime.InferenceSession(
            graph, options, ["CPUExecutionProvider"], disabled_optimizers=SLOW_FUSIONS
        )

    def encode(self, text: str) -> bytes:
        states = self._output(self._tokenizer.encode(text))
        vector = states[0] if self._first_token else states.mean(axis=0)
        scaled = vector * 127 / max(float(np.abs(vector).max()), 1e-9)
        return bytes(np.round(scaled).astype(np.int8).data)

    def score(self, query: str, passage: str) -> float:
        """A published graph ends in the score. Ours ends in the states, before the last layers."""
        output = self._output(self._tokenizer.encode(query, passage))
        return self._weights.classify(output[0]) if self._weights else output.item()

    def _output(self, tokens: Any) -> Floats:
        given: dict[str, object]
        if self._weights:
            given = {"embedded": self._weights.embed(tokens.ids, tokens.type_ids)}
        else:
            ids, types = np.array([[tokens.ids], [tokens.type_ids]], np.int64)
            known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": types}
            given = {wanted.name: known[wanted.name] for wanted in self._session.get_inputs()}
        return np.atleast_2d(self._session.run(None, given)[0][0])


def _tokenizer(file: Path) -> Any:
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(file))
    if hasattr(tokenizer, "no_padding"):  # before version 1, which faster-whisper still needs
        tokenizer.no_padding()
        tokenizer.enable_truncation(TOKEN_LIMIT)
        return tokenizer
    tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(TOKEN_LIMIT)
    return tokenizer.compile()


_load = cache(OnnxModel)
_scorers = ThreadPoolExecutor(SCORING_THREADS)


def answer(request: Json) -> list[str] | list[float]:
    model = _load(Path(request["folder"]), reranks="query" in request)
    if "query" in request:
        return list(_scorers.map(partial(model.score, request["query"]), request["texts"]))
    return [base64.b64encode(model.encode(text)).decode() for text in request["texts"]]


if __name__ == "__main__":
    serve(answer)
