"""Writes a symmetric 4-bit Llama from onnxruntime-genai's builder as a GGUF file in Q4_0.

llama.cpp is then timed on the same levels and scales. The file has no vocabulary.
"""

import struct
from pathlib import Path

import numpy as np
import onnx

F32, Q4_0, BLOCK, ALIGNMENT = 0, 2, 32, 32


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value)) + value.encode()


def setting(value: str | int | float) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    return struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value)


def q4_blocks(levels: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Each is a float16 scale, then the block's two halves in the low and the high nibbles."""
    codes = np.stack([levels & 15, levels >> 4], -1).reshape(len(levels), -1, BLOCK)
    halves = scales.astype(np.float16).reshape(len(levels), -1, 1).view(np.uint8)
    return np.concatenate([halves, codes[..., :16] | codes[..., 16:] << 4], -1)


def write_gguf(model: Path, out: Path) -> None:
    graph = onnx.load(model).graph
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    attention = next(node for node in graph.node if node.op_type == "GroupQueryAttention")
    heads, kv_heads = (
        onnx.helper.get_node_attr_value(attention, name) for name in ("num_heads", "kv_num_heads")
    )
    table = next(arrays[node.input[0]] for node in graph.node if node.input[1:] == ["input_ids"])
    depth = 2 * arrays[attention.input[7]].shape[1]
    norms = (arrays[node.input[-1]] for node in graph.node if "Normalization" in node.op_type)
    products = [
        q4_blocks(arrays[node.input[1]], arrays[node.input[2]])
        for node in graph.node
        if node.op_type == "MatMulNBits"
    ]

    def paired(rows: np.ndarray) -> np.ndarray:
        """llama.cpp rotates neighbouring columns, and ONNX the two halves of a head."""
        return rows.reshape(-1, 2, depth // 2, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)

    tensors = {"token_embd": table, "output": products.pop()}
    layers = len(products) // 5
    for layer in range(layers):
        qkv, output, gate, up, down = products[5 * layer : 5 * layer + 5]
        q, k, v = np.split(qkv, [heads * depth, (heads + kv_heads) * depth])
        parts = {"attn_norm": next(norms), "attn_q": paired(q), "attn_k": paired(k), "attn_v": v}
        parts |= {"attn_output": output, "ffn_norm": next(norms)}
        parts |= {"ffn_gate": gate, "ffn_up": up, "ffn_down": down}
        tensors |= {f"blk.{layer}.{name}": array for name, array in parts.items()}
    tensors["output_norm"] = next(norms)
    settings: dict[str, str | int | float] = {
        "general.architecture": "llama",
        "tokenizer.ggml.model": "none",
        "llama.vocab_size": len(table),
        "llama.context_length": len(arrays[attention.input[7]]),
        "llama.embedding_length": table.shape[1],
        "llama.block_count": layers,
        "llama.feed_forward_length": len(gate),
        "llama.attention.head_count": heads,
        "llama.attention.head_count_kv": kv_heads,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
    }

    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings))
    header += b"".join(text(key) + setting(value) for key, value in settings.items())
    data = bytearray()
    for name, array in tensors.items():
        is_q4 = array.dtype == np.uint8
        sizes = (array.shape[1] * BLOCK, len(array)) if is_q4 else array.shape[::-1]
        header += text(f"{name}.weight") + struct.pack(
            f"<I{len(sizes)}QIQ", len(sizes), *sizes, Q4_0 if is_q4 else F32, len(data)
        )
        data += array.tobytes() + bytes(-array.nbytes % ALIGNMENT)
    out.write_bytes(header + bytes(-len(header) % ALIGNMENT) + data)
