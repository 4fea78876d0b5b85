"""Writes a llama model of SmolLM2-135M's shape, in Q8_0, to the file that the argument names.

Its weights are zero, because the simulator computes nothing.
"""

import sys

import gguf
import numpy as np

LAYERS = 30
EMBEDDING = 576
HEADS = 9
KEY_VALUE_HEADS = 3
HEAD_SIZE = EMBEDDING // HEADS
FEED_FORWARD = 1536
VOCABULARY = 49152
QUANTIZATION = gguf.GGMLQuantizationType.Q8_0

# The rows and columns of each layer's matrices.
LAYER_MATRICES = {
    "attn_q": (EMBEDDING, EMBEDDING),
    "attn_k": (KEY_VALUE_HEADS * HEAD_SIZE, EMBEDDING),
    "attn_v": (KEY_VALUE_HEADS * HEAD_SIZE, EMBEDDING),
    "attn_output": (EMBEDDING, EMBEDDING),
    "ffn_gate": (FEED_FORWARD, EMBEDDING),
    "ffn_up": (FEED_FORWARD, EMBEDDING),
    "ffn_down": (EMBEDDING, FEED_FORWARD),
}


def add_shape(writer: gguf.GGUFWriter) -> None:
    writer.add_context_length(2048)
    writer.add_embedding_length(EMBEDDING)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_VALUE_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_dimension_count(HEAD_SIZE)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("no_vocab")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)


def add_matrix(writer: gguf.GGUFWriter, name: str, rows: int, columns: int) -> None:
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[QUANTIZATION]
    blocks = np.zeros((rows, columns // block_weights * block_bytes), np.uint8)
    writer.add_tensor(f"{name}.weight", blocks, raw_dtype=QUANTIZATION)


def add_norm(writer: gguf.GGUFWriter, name: str) -> None:
    writer.add_tensor(f"{name}.weight", np.ones(EMBEDDING, np.float32))


def main(path: str) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    add_shape(writer)
    add_matrix(writer, "token_embd", VOCABULARY, EMBEDDING)
    add_norm(writer, "output_norm")
    for layer in range(LAYERS):
        add_norm(writer, f"blk.{layer}.attn_norm")
        add_norm(writer, f"blk.{layer}.ffn_norm")
        for name, (rows, columns) in LAYER_MATRICES.items():
            add_matrix(writer, f"blk.{layer}.{name}", rows, columns)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
