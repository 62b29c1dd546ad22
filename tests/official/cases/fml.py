from official.cases._htfl import Federation, htfllib
from official.comparison import Comparison


def all_models():
    federation = Federation("fml", method__kl_per_class=True, method__detach=False).run(2)
    return federation.scored() + federation.shared("auxiliary")


COMPARISONS = [
    Comparison(
        "The logits of both private models and the averaged auxiliary model after two rounds",
        htfllib("clientfml.py", "serverfml.py"),
        official=[
            -1.958764,
            -0.6983421,
            -2.41216,
            -1.290747,
            0.8195437,
            1.409409,
            0.810993,
            -0.294194,
            0.6138389,
            0.8367984,
            0.484435,
            -0.4620084,
        ],
        ours=all_models,
        settings="method.kl_per_class=true method.detach=false",
    ),
    Comparison(
        "The first client's logits after two rounds, with our defaults",
        htfllib("clientfml.py", "serverfml.py"),
        official=[-1.958764, -0.6983421, -2.41216, -1.290747],
        ours=lambda: Federation("fml").run(2).scored([0]),
        differs="HtFLlib divides the KL terms by the number of classes, and lets their gradient reach the teacher.",
        recorded=[-1.920635, -0.708396, -2.421628, -1.352205],
    ),
]
