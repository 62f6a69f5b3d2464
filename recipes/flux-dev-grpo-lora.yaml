# GRPO of adapters on FLUX.1-dev toward a preference model, on one GPU.
#
#   ingot train recipes/flux-dev-grpo-lora.yaml dataset=prompts.txt
#
# The real weights have not been run.
# Memory: 36.8 GiB at most.
task: flow_grpo
model: black-forest-labs/FLUX.1-dev
output_dir: out/flux-dev-grpo-lora
validation_split: 16
reward: [{name: preference, model: yuvalkirstain/PickScore_v1}]

lora_rank: 16

width: 512
height: 512

batch_size: 2
num_generations: 12
micro_batch_size: 1
learning_rate: 3e-4
max_steps: 300
eval_steps: 20
save_steps: 20
