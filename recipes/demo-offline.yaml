# Trains a tiny byte-level model from scratch, until it knows the demo's model-written chats by
# heart. `make demo` runs this when there is no network.
#
# Memory: 0.1 GiB on the CPU.
model: $RECIPE_DIR/demo/tiny-model
init: random
dataset: $RECIPE_DIR/demo/chats.jsonl
output_dir: out/demo-offline

packing: false
batch_size: 8
epochs: 80
learning_rate: 3e-3
