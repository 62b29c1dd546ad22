# hero sweep conditions --out runs/conditions
#
# The sizes are our own choice. It needs the privacy extra. DP-SGD wants larger batches and higher learning rates
# than plain training does. Each method's rate is tuned for each condition, on a validation split.
description: "Sweep: weights, an auxiliary model, prototypes and logits under codecs, a slow uplink and privacy, on Fashion-MNIST"
keep_state: false
dataset.name: fashion-mnist
model.name: mlp
stream: {scenario: static, clients: 5, alpha: 1, rounds: 10, train_per_class: 2000}
train: {epochs: 1, batch_size: 32}
eval.every: 1
network: {up_mbps: 1, down_mbps: 20, latency_ms: 40}
settings:
  plain: {codec.up: none}
  int8: {codec.up: int8}
  topk: {codec.up: topk}
  epsilon-8: {privacy.epsilon: 8, train.batch_size: 256}
  epsilon-3: {privacy.epsilon: 3, train.batch_size: 256}
  epsilon-1: {privacy.epsilon: 1, train.batch_size: 256}
sweep:
  method: [fedavg, fml, fedproto, fd]
  setting: [plain, int8, topk, epsilon-8, epsilon-3, epsilon-1]
  seed: [0, 1, 2]
per_method:
  fedproto: {method.lam: 0.1}  # on the validation split at ε = 8, it beats the default of 10 by 8 points
tune:
  train.lr: [0.05, 0.15, 0.5, 1.5]
