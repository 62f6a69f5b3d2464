# Trains a tiny byte-level model from scratch on too few sums to learn addition, as the start of
# arithmetic-scratch-grpo.yaml.
#
#   scripts/arithmetic.sh solved > solved.jsonl
#   ingot train recipes/arithmetic-scratch-sft.yaml dataset=solved.jsonl
#
# Memory: 0.1 GiB on the CPU.
model: $RECIPE_DIR/demo/tiny-model
init: random
output_dir: out/arithmetic-scratch-sft

validation_split: 0.84 # leaves about 600 sums
packing: false
max_length: 32

batch_size: 64
optimizer: muon
learning_rate: 2e-3
lr_scheduler: linear
weight_decay: 0.1
max_steps: 400
