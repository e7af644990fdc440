"""Repacks a GPT-2 model or a BERT reranker as one GGUF file, which is the format that Ollama and llama.cpp run."""

import json
import sys
from pathlib import Path

import gguf
from safetensors.numpy import load_file


def add_gpt2(writer, config, tokenizer, tokens, tensors):
    end = config["eos_token_id"]
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if at == end else gguf.TokenType.NORMAL for at in range(len(tokens))]
    )
    writer.add_token_merges(tokenizer["merges"])
    writer.add_bos_token_id(end)
    writer.add_eos_token_id(end)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for name, tensor in tensors.items():
        is_causal_mask = name.endswith(".attn.bias")
        if not is_causal_mask:
            # GPT-2's blocks keep their matrices transposed.
            writer.add_tensor(names.get_name(name, (".weight", ".bias")), tensor.T.copy() if ".h." in name else tensor)


def add_bert(writer, config, tokenizer, tokens, tensors):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)

    def is_special(token):
        return token.startswith("[") and token.endswith("]")

    # GGUF marks the pieces that start a word, where BERT marks those that continue one.
    marked = [it if is_special(it) else it[2:] if it.startswith("##") else f"\u2581{it}" for it in tokens]
    writer.add_tokenizer_model("bert")
    writer.add_token_list(marked)
    writer.add_token_types([gguf.TokenType.CONTROL if is_special(it) else gguf.TokenType.NORMAL for it in tokens])
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_bos_token_id(tokenizer["vocab"]["[CLS]"])
    writer.add_eos_token_id(tokenizer["vocab"]["[SEP]"])
    writer.add_sep_token_id(tokenizer["vocab"]["[SEP]"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    head = {"pooler.dense": "cls", "classifier": "cls.output"}
    for name, tensor in tensors.items():
        layer, _, kind = name.removeprefix("bert.").rpartition(".")
        if kind != "position_ids":
            writer.add_tensor(f"{head.get(layer) or names.get_name(layer)}.{kind}", tensor)


folder, output = map(Path, sys.argv[1:])
config = json.loads((folder / "config.json").read_text())
tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["model"]
writer = gguf.GGUFWriter(output, config["model_type"])
writer.add_file_type(gguf.LlamaFileType.ALL_F32)
add = {"gpt2": add_gpt2, "bert": add_bert}[config["model_type"]]
add(
    writer,
    config,
    tokenizer,
    sorted(tokenizer["vocab"], key=tokenizer["vocab"].get),
    load_file(folder / "model.safetensors"),
)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
