description: HERO-Core on TinyImageNet in the mild setting
extends: core-tinyimagenet
stream: {alpha: 10, rho: 0.5}
