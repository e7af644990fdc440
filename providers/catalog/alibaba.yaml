id: alibaba
name: Alibaba Cloud Model Studio
aliases: [dashscope, alibaba-cloud, qwen-dashscope, aliyun, qwen]
kind: vendor
api_mode: chat_completions
base_url: https://dashscope-intl.aliyuncs.com/compatible-mode/v1
base_url_env: [ALIBABA_BASE_URL, DASHSCOPE_BASE_URL]
key_env: [DASHSCOPE_API_KEY]
key_url: https://modelstudio.console.alibabacloud.com
default_model: qwen3.7-plus
own_models: ["qwen*-plus*", "qwen*-max*", "qwen*-flash*", "qwen*-turbo*", "qwq-plus*", "qvq-max*", "!*:*", "!*/*"]
quirks:
  stops_on_disconnect: false
models:
  qwen-flash: {context_length: 1000000, max_output_tokens: 32768, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.05, output: 0.4}}
  qwen-plus: {context_length: 1000000, max_output_tokens: 32768, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.4, output: 1.2}}
  qwen3-coder-plus: {context_length: 1048576, max_output_tokens: 65536, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 1, output: 5}}
  qwen3-max: {context_length: 262144, max_output_tokens: 65536, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 1.2, output: 6}}
  qwen3-vl-plus: {context_length: 262144, max_output_tokens: 32768, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.2, output: 1.6}}
  qwen3.6-flash: {context_length: 1000000, max_output_tokens: 65536, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.1875, output: 1.125, cache_write: 0.234375}}
  qwen3.6-plus: {context_length: 1000000, max_output_tokens: 65536, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.5, output: 3, cache_read: 0.05, cache_write: 0.625, above: {256000: {input: 2, output: 6, cache_read: 0.2, cache_write: 2.5}}}}
  qwen3.7-max: {context_length: 1000000, max_output_tokens: 65536, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 2.5, output: 7.5, cache_read: 0.5, cache_write: 3.125}}
  qwen3.7-plus: {context_length: 1000000, max_output_tokens: 131072, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.5, output: 3, cache_read: 0.05, cache_write: 0.625, above: {256000: {input: 2, output: 6, cache_read: 0.2, cache_write: 2.5}}}}
retirements:
  qwen-flash: 2027-03-01
  qwen-plus: 2027-03-01
  qwen3-coder-plus: 2026-10-10
  qwen3-max: 2026-10-10
  qwen3-vl-plus: 2027-03-01
