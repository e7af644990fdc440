# What each family of models accepts, whichever provider serves it. `src/catalog/family.rs` describes the fields.
#
# The first entry of a family that matches a model applies. The last entry must have no conditions and hold the newest
# rules, because it applies to future versions.

- stem: claude
  # Open models that were trained on Claude's output are often named after it.
  except: [distill, gguf, qwen, llama, gemma, glm]
  versions:
    - below: [3, 5]
      rules: {family: claude, info: {max_output_tokens: 4096, supports_reasoning: false, adaptive_thinking: false}}
    - below: [3, 7]
      rules: {family: claude, info: {max_output_tokens: 8192, supports_reasoning: false, adaptive_thinking: false}}
    - below: [4, 5]
      words: [opus]
      rules: &budgeted
        family: claude
        info: {max_output_tokens: 32000, supports_reasoning: true, adaptive_thinking: false}
        thinking_off: disabled
        needs_cache_markers: true
        schemas: closed
    - below: [4, 6]
      rules:
        <<: *budgeted
        info: {supports_reasoning: true, adaptive_thinking: false}
        default_max_tokens: 64000
    - below: [4, 7]
      rules: &adaptive
        family: claude
        info: {supports_reasoning: true, supports_prefill: false, adaptive_thinking: true}
        default_max_tokens: 64000
        efforts: [low, medium, high, max]
        thinking_off: disabled
        needs_cache_markers: true
        schemas: closed
    - below: [5, 0]
      rules: &no-sampling
        <<: *adaptive
        default_max_tokens: 128000
        efforts: [low, medium, high, xhigh, max]
        drop_fields: [temperature, top_p, top_k]
        hides_thinking: true
    - below: [5, 1]
      words: [fable, mythos]
      rules: {<<: *no-sampling, reasons_by_default: true, thinking_off: impossible}
    - below: [5, 1]
      rules: {<<: *no-sampling, reasons_by_default: true}
    - below: [6, 0]
      words: [haiku]
      rules: {<<: *no-sampling, reasons_by_default: true}
    - below: [5, 6]
      words: [sonnet]
      rules: {<<: *no-sampling, reasons_by_default: true, thinking_off: between_tools, no_forced_tools: true}
    - rules: {<<: *no-sampling, reasons_by_default: true, thinking_off: impossible, no_forced_tools: true}

- stem: gpt-
  needs_version: true
  # Azure spells GPT-3.5 as `gpt-35`.
  except: [distill, gguf, qwen, llama, gpt-35, -chat, -search]
  versions:
    - below: [5, 0]
      rules: {family: gpt, schemas: {strict_or_any: {object_root: true}}}
    - below: [5, 1]
      words: [-pro]
      rules: &reasoning
        family: gpt
        info: {supports_reasoning: true}
        schemas: {strict_or_any: {object_root: true}}
        max_tokens_field: max_completion_tokens
        reasons_by_default: true
        efforts: [high]
        drop_fields: [presence_penalty, frequency_penalty, logit_bias]
        drop_fields_while_reasoning: [temperature, top_p]
    - words: [-pro]
      rules: {<<: *reasoning, efforts: [medium, high, xhigh]}
    - below: [5, 2]
      words: [codex]
      rules: {<<: *reasoning, efforts: []}
    - below: [5, 3]
      words: [codex]
      rules: {<<: *reasoning, efforts: [low, medium, high, xhigh]}
    - below: [5, 4]
      words: [codex]
      rules: {<<: *reasoning, efforts: [none, low, medium, high, xhigh], phases: true}
    - below: [5, 1]
      rules: {<<: *reasoning, efforts: [minimal, low, medium, high]}
    - below: [5, 2]
      rules: {<<: *reasoning, efforts: [none, low, medium, high], reasons_by_default: false}
    - below: [5, 4]
      rules: {<<: *reasoning, efforts: [none, low, medium, high, xhigh], reasons_by_default: false}
    - below: [5, 5]
      rules: &responses-first
        <<: *reasoning
        efforts: [none, low, medium, high, xhigh]
        reasons_by_default: false
        tools_need_responses: true
        phases: true
    - below: [6, 0]
      rules: {<<: *responses-first, reasons_by_default: true}
    - below: [6, 1]
      words: [sol, luna]
      rules: {<<: *responses-first, reasons_by_default: true, efforts: [none, low, medium, high, xhigh, max]}
    - below: [6, 2]
      words: [terra]
      rules: {<<: *responses-first, reasons_by_default: true, efforts: [none, low, medium, high, xhigh, max]}
    - rules: {<<: *responses-first, reasons_by_default: true, efforts: [low, medium, high, xhigh, max]}

- stem: o
  needs_version: true
  except: [distill, gguf, qwen, llama, marco, skywork]
  versions:
    - rules: {<<: *reasoning, efforts: [low, medium, high]}

- stem: gemini
  except: [distill, gguf, qwen, llama, embedding]
  versions:
    - below: [3, 0]
      words: [-image]
      rules: {family: gemini, makes_images: true, info: {supports_reasoning: false}}
    - words: [-image]
      rules: {family: gemini, makes_images: true, efforts: [low, high]}
    - below: [2, 5]
      rules: {family: gemini, info: {supports_reasoning: false}}
    - below: [3, 0]
      rules: {family: gemini, info: {supports_reasoning: true}}
    - words: [-pro]
      rules: &levels {family: gemini, info: {supports_reasoning: true}, reasons_by_default: true, efforts: [low, medium, high]}
    - below: [3, 7]
      rules: {<<: *levels, efforts: [minimal, low, medium, high]}
    - rules: *levels

- stem: grok-
  needs_version: true
  versions:
    - below: [4, 0]
      rules: {family: grok}
    - words: [non-reasoning]
      rules: {family: grok, info: {supports_reasoning: false}}
    - rules: {family: grok, drop_fields: [presence_penalty, frequency_penalty]}
