description: HERO-Core on TinyImageNet in the easy setting
extends: core-tinyimagenet
stream: {alpha: 100, rho: 0}
