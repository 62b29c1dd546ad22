description: HERO-Core on CIFAR-100 in the easy setting
extends: core-cifar100
stream: {alpha: 100, rho: 0}
