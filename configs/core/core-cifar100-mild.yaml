description: HERO-Core on CIFAR-100 in the mild setting
extends: core-cifar100
stream: {alpha: 10, rho: 0.5}
