"""The files of a model's folder, as sentence-transformers lays them out."""

from pathlib import Path

TOKENIZER = "tokenizer.json"
CONFIG = "config.json"
POOLING = "1_Pooling/config.json"
WEIGHTS = "model.safetensors"
# The smallest first. Safetensors are quantised as they load, so they beat a full-size graph.
MODEL_FILES = (
    "onnx/model_quantized.onnx",
    "onnx/model_quint8_avx2.onnx",
    "model_quantized.onnx",
    WEIGHTS,
    "onnx/model.onnx",
    "model.onnx",
)


def model_file(folder: Path) -> Path | None:
    return next((folder / name for name in MODEL_FILES if (folder / name).is_file()), None)
