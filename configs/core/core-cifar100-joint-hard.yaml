description: HERO-Core on CIFAR-100 in the joint-hard setting
extends: core-cifar100
stream: {alpha: 0.1, rho: 1}
