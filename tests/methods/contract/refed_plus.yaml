method.steps: 2
