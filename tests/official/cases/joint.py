from official.cases._htfl import after_a_task, pfllib
from official.comparison import Comparison

COMPARISONS = [
    Comparison(
        "The global model's logits after two rounds of a second task. This baseline has no official code, "
        "so PFLlib's FedAvg is given the samples of both tasks",
        pfllib("clientavg.py", "serveravg.py"),
        official=[-1.476129, -0.2404506, -3.722662, -0.7309982],
        ours=lambda: after_a_task("joint").run(2).scored([0]),
    ),
]
