# Teaches a tiny FLUX from scratch to draw coloured shapes, as the start of shapes-grpo.yaml.
# `scripts/shapes.sh out` runs both.
#
#   python3 recipes/shapes/prepare.py out/shapes
#   ingot train recipes/shapes-flow.yaml
#
# Memory: 0.1 GiB on the CPU.
task: flow_matching
model: out/shapes/pipeline
init: random
dataset: out/shapes/images/metadata.jsonl
output_dir: out/shapes-flow

validation_split: 64
width: 16
height: 16
max_length: 4 # three words and the end
sampling_steps: 16

batch_size: 32
optimizer: muon
learning_rate: 3e-3
lr_scheduler: linear
max_steps: 2100
eval_steps: 300
