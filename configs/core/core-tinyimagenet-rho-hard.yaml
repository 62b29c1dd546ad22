description: HERO-Core on TinyImageNet in the rho-hard setting
extends: core-tinyimagenet
stream: {alpha: 100, rho: 1}
