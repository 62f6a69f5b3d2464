# Teaches a small model what ingot is, in a few minutes on two cores. `make demo` runs this.
# The chats are model-written.
#
# Memory: 1.9 GiB on the CPU.
model: HuggingFaceTB/SmolLM2-135M-Instruct
dataset: $RECIPE_DIR/demo/chats.jsonl
output_dir: out/demo

packing: false
batch_size: 6
epochs: 5
learning_rate: 3e-4
