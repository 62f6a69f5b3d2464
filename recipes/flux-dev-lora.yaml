# Adapters on FLUX.1-dev, by flow matching on a folder of PNG files. Each has its caption in a .txt
# file of the same name, or in a row of metadata.jsonl: {"file_name": "1.png", "text": "a caption"}.
#
#   ingot train recipes/flux-dev-lora.yaml dataset=pictures/
#
# The real weights have not been run.
# Memory: 35.4 GiB at most.
task: flow_matching
model: black-forest-labs/FLUX.1-dev
output_dir: out/flux-dev-lora

lora_rank: 16

width: 512
height: 512

batch_size: 4
micro_batch_size: 1
learning_rate: 1e-4
max_steps: 1000
eval_steps: 100
