from official.cases._htfl import Federation, htfllib
from official.comparison import Comparison

COMPARISONS = [
    Comparison(
        "Both clients' logits after two rounds, under the averaged head",
        htfllib("clientlg.py", "serverlg.py"),
        official=[-2.002991, -0.3294559, -2.927499, -1.144091, -1.55843, 1.063346, -0.4872094, -1.111595],
        ours=lambda: Federation("lg_fedavg").run(2).scored(),
    ),
    Comparison(
        "The same against the authors' training loop, with only the head shared and no warm-up",
        "pliang279/LG-FedAvg@7af0568 main_lg.py, Update.py",
        official=[-1.85807, 0.06434049, -3.320686, -1.340882, -1.33852, 1.136399, -1.211089, -0.7079141],
        ours=lambda: Federation("lg_fedavg", method__weighting="equal", train__momentum=0.5).run(2).scored(),
        settings="method.weighting=equal train.momentum=0.5",
    ),
]
