description: HERO-Core on TinyImageNet in the joint-hard setting
extends: core-tinyimagenet
stream: {alpha: 0.1, rho: 1}
