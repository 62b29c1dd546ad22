from official.cases._htfl import after_a_task, pfllib
from official.comparison import Comparison

COMPARISONS = [
    Comparison(
        "The global model's logits after two rounds of a second task. This baseline has no official code, "
        "so PFLlib's FedAvg is given the task's samples and those that our memory chose",
        pfllib("clientavg.py", "serveravg.py"),
        official=[-1.714854, -0.09215905, -3.650839, -0.731236],
        ours=lambda: after_a_task("replay", train__replay=8).run(2).scored([0]),
        settings="train.replay=8",
    ),
]
