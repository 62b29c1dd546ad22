# hero sweep hero-small --out runs/small
#
# The sizes are our own choice. For Fashion-MNIST in place of digits, add preset=fashion-mlp.
description: "Sweep: three methods in HERO's five named settings on digits, 45 jobs for a CPU, with no download"
sweep:
  preset: [demo]
  method: [local, fedavg, fedproto]
  setting: [easy, mild, alpha-hard, rho-hard, joint-hard]
  seed: [0, 1, 2]
