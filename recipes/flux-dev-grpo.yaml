# GRPO of all of FLUX.1-dev toward a preference model, on 8 GPUs, with DanceGRPO's settings. Those of
# sampling and clipping are the task's defaults. DanceGRPO's own reward is HPS v2.1.
#
#   ingot train recipes/flux-dev-grpo.yaml dataset=prompts.txt
#
# The real weights have not been run, and the full size has only been planned.
# Memory: 61 GiB with fsdp=true tp=1 pp=1 cp=1 micro_batch_size=2.
task: flow_grpo
model: black-forest-labs/FLUX.1-dev
output_dir: out/flux-dev-grpo
validation_split: 64
reward: [{name: preference, model: yuvalkirstain/PickScore_v1}]

devices: 8

width: 720
height: 720

batch_size: 8
batches_per_rollout: 2
num_generations: 12
learning_rate: 1e-5
weight_decay: 1e-4
max_steps: 300
eval_steps: 20
save_steps: 40
