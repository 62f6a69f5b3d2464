# GRPO of Qwen3-1.7B in an environment, which answers each guess and rewards the game.
#
#   python3 recipes/wordle/wordle.py > words.jsonl
#   ingot train recipes/qwen3-1.7b-wordle-grpo.yaml dataset=words.jsonl
#
# Memory: 24 GiB with device_memory=24GiB.
task: grpo
model: Qwen/Qwen3-1.7B
output_dir: out/qwen3-1.7b-wordle-grpo
validation_split: 0.1

environment: $RECIPE_DIR/wordle/wordle.py:Wordle
reward: environment
max_turns: 6

batch_size: 16
num_generations: 8
max_new_tokens: 6144
max_length: 6400
loss_average: token
epochs: 20
eval_steps: 20
save_steps: 20
