"""Starts knowledge-rag with a local model. Takes the model directory and the weights file."""

import sys

import fastembed
from fastembed.common.model_description import ModelSource, PoolingType

MODEL_NAME, weights, model_directory = "Xenova/all-MiniLM-L6-v2", sys.argv.pop(), sys.argv.pop()
OriginalTextEmbedding = fastembed.TextEmbedding
OriginalTextEmbedding.add_custom_model(MODEL_NAME, PoolingType.MEAN, True, ModelSource(hf=MODEL_NAME), 384, weights)
fastembed.TextEmbedding = lambda **options: OriginalTextEmbedding(**options, specific_model_path=model_directory)

from mcp_server.server import main  # noqa: E402 - it must find the model registered

main()
