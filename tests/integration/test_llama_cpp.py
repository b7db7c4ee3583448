"""The LLM extractor against a real llama.cpp server. The model is too small for any assertion about accuracy."""

import json
import subprocess
from pathlib import Path

import gguf
import httpx2
import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from extract.extractors.llm import LlmExtractor
from extract.extractors.llm_prompt import build_request
from extract.extractors.protocol import TextWithDate
from extract.extractors.registry import get_extractor
from graph.downloads import ensure_conda_environment
from graph.model.extraction import ExtractionContext
from graph.model.ontology import Ontology
from graph.model.starter_ontology import STARTER_ONTOLOGY
from graph.settings import Settings, get_settings
from tests.support.servers import find_free_port, wait_until

MODEL_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
API_KEY = "integration-test-key"
TEXT = "Ada Lind works at Acme."
CONTEXT = ExtractionContext(
    Ontology.from_terms(
        [
            STARTER_ONTOLOGY.classes["person"],
            STARTER_ONTOLOGY.classes["organization"],
            STARTER_ONTOLOGY.predicates["works_at"],
        ]
    )
)


def download_model_file(filename):
    return Path(hf_hub_download(MODEL_REPOSITORY, filename, local_dir=get_settings().cache / "smollm2-135m-instruct"))


def iter_tensors(path):
    """Yield the name and float32 array of each bfloat16 tensor in a safetensors file. NumPy has no bfloat16."""
    data = path.read_bytes()
    header_end = 8 + int.from_bytes(data[:8], "little")
    for name, tensor in json.loads(data[8:header_end]).items():
        if name != "__metadata__":
            start, end = tensor["data_offsets"]
            bits = np.frombuffer(data, np.uint16, (end - start) // 2, header_end + start).astype(np.uint32) << 16
            yield name, bits.view(np.float32).reshape(tensor["shape"])


def convert_model_to_gguf(output_path):
    """Convert the publisher's weights to 8-bit GGUF. llama.cpp's own converter requires torch."""
    config = json.loads(download_model_file("config.json").read_text())
    tokenizer = json.loads(download_model_file("tokenizer.json").read_text("utf-8"))
    tokenizer_config_path = download_model_file("tokenizer_config.json")
    writer = gguf.GGUFWriter(output_path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary, control_tokens = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in control_tokens else gguf.TokenType.NORMAL for t in tokens])
    gguf.SpecialVocab(tokenizer_config_path.parent, load_merges=True).add_to_gguf(writer)

    tensor_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, array in iter_tensors(download_model_file("model.safetensors")):
        if head_count := head_counts.get(name.split(".")[-2]):  # llama.cpp interleaves the two rotary halves
            array = array.reshape(head_count, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        dtype = gguf.GGMLQuantizationType.Q8_0 if array.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(
            tensor_names.get_name(name, try_suffixes=(".weight",)), gguf.quantize(array, dtype), raw_dtype=dtype
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def llm_settings(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("llama"), find_free_port()
    prefix = ensure_conda_environment("llama.cpp", "llama.cpp", ["llama.cpp * cpu*"], "run `make test` instead")
    convert_model_to_gguf(directory / "model.gguf")
    command = [prefix / "bin" / "llama-server", "--model", directory / "model.gguf", "--api-key", API_KEY]
    command += f"--host 127.0.0.1 --port {port} --threads 1 --parallel 1 --ctx-size 768 --temp 0".split()
    log_path = directory / "server.log"
    with log_path.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:

        def is_ready():
            assert process.poll() is None, log_path.read_text()
            try:
                return httpx2.get(f"http://127.0.0.1:{port}/health").is_success
            except httpx2.TransportError:
                return False

        try:
            wait_until(is_ready)
            yield Settings(
                llm_url=f"http://127.0.0.1:{port}/v1", llm_model="smollm2", llm_api_key=API_KEY, llm_timeout=200
            )
        finally:
            process.terminate()


def extract_facts(settings, text=TEXT):
    [result] = LlmExtractor(settings, get_extractor()).extract_facts([TextWithDate(text)], CONTEXT)
    return result


def test_server_reply_follows_the_schema_and_yields_only_quoted_facts(llm_settings, caplog):
    caplog.set_level("INFO")
    result = extract_facts(llm_settings)
    assert result.warning is None
    assert result.facts or "Dropped" in caplog.text
    for fact in result.facts:
        assert (fact.extractor, fact.predicate) == ("llm", "works_at")
        assert fact.object.name in TEXT


def test_server_accepts_the_starter_ontologys_schema(llm_settings):
    request = build_request(TEXT, None, None, CONTEXT)
    request["response_format"] = build_request(TEXT, None, None, ExtractionContext())["response_format"]
    request["response_format"]["json_schema"]["schema"]["properties"]["facts"] |= {"minItems": 1, "maxItems": 1}
    response = httpx2.post(
        f"{llm_settings.llm_url}/chat/completions",
        json=request,
        headers={"Authorization": f"Bearer {API_KEY}"},
        timeout=200,
    )
    [fact] = json.loads(response.json()["choices"][0]["message"]["content"])["facts"]
    assert fact["predicate"] in STARTER_ONTOLOGY.predicates
    assert fact["subject_type"] in (*STARTER_ONTOLOGY.classes, None)


def test_wrong_api_key_falls_back_to_the_local_model(llm_settings):
    result = extract_facts(llm_settings.model_copy(update={"llm_api_key": "wrong"}))
    assert "HTTP 401" in result.warning
    assert [(fact.predicate, fact.extractor) for fact in result.facts] == [("works_at", "local")]


def test_text_longer_than_the_context_window_falls_back_to_the_local_model(llm_settings):
    assert "HTTP 400" in extract_facts(llm_settings, "1 2 3. " * 200).warning
