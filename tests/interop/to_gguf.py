"""Repacks a GPT-2 model's folder as one GGUF file: Ollama runs that architecture, but does not import it."""

import json
import sys
from pathlib import Path

import gguf
from safetensors.numpy import load_file

folder, output = map(Path, sys.argv[1:])
config = json.loads((folder / "config.json").read_text())
tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["model"]
tokens = sorted(tokenizer["vocab"], key=tokenizer["vocab"].get)
end = config["eos_token_id"]

writer = gguf.GGUFWriter(output, "gpt2")
writer.add_block_count(config["n_layer"])
writer.add_context_length(config["n_positions"])
writer.add_embedding_length(config["n_embd"])
writer.add_feed_forward_length(4 * config["n_embd"])
writer.add_head_count(config["n_head"])
writer.add_layer_norm_eps(config["layer_norm_epsilon"])
writer.add_file_type(gguf.LlamaFileType.ALL_F32)

writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("gpt-2")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if at == end else gguf.TokenType.NORMAL for at in range(len(tokens))])
writer.add_token_merges(tokenizer["merges"])
writer.add_bos_token_id(end)
writer.add_eos_token_id(end)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
for name, tensor in load_file(folder / "model.safetensors").items():
    is_causal_mask = name.endswith(".attn.bias")
    if not is_causal_mask:
        # GPT-2's blocks keep their matrices transposed.
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), tensor.T.copy() if ".h." in name else tensor)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
