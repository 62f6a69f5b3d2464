# GRPO that teaches the model of shapes-flow.yaml to draw its shapes larger and brighter. The reward
# is contrast, which a flat colour cannot win. `scripts/shapes.sh out` runs both.
#
#   ingot train recipes/shapes-grpo.yaml
#
# Memory: 0.1 GiB on the CPU.
task: flow_grpo
model: out/shapes-flow/model
dataset: out/shapes/train.txt
eval_dataset: out/shapes/test.txt
output_dir: out/shapes-grpo

reward: contrast
width: 16
height: 16
max_length: 4

batch_size: 4
num_generations: 8
micro_batch_size: 32
learning_rate: 6e-5 # with more, the colours drift toward white
lr_scheduler: linear
max_steps: 42
eval_steps: 6
eval_generations: 4
