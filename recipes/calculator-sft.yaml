# A short fine-tuning that shows a small model how a tool is called. calculator-grpo.yaml goes on.
#
#   scripts/calculator.sh traces > traces.jsonl
#   ingot train recipes/calculator-sft.yaml dataset=traces.jsonl
#
# Memory: 2.1 GiB on the CPU.
model: HuggingFaceTB/SmolLM2-135M-Instruct
output_dir: out/calculator-sft

chat_template: $RECIPE_DIR/tools.jinja # the model's own has no tools
tools: code_interpreter

packing: false
max_length: 256
batch_size: 4
epochs: 1
learning_rate: 1e-4
