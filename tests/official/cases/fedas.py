from official.cases._htfl import PROBE, Federation, flat, network, pfllib
from official.comparison import Comparison


def after(rounds):
    """Both clients have trained before, so they align from round 1 on."""
    federation = Federation("fedas", (1, 1))
    for k, state in enumerate(federation.states):
        state["model"] = network(4 + k).state_dict()
    return federation.run(rounds)


def first_client():
    federation = after(1)
    return federation.scored([0]) + flat(federation.replies[0]["fisher"]["trace"])


def outcome():
    federation, model = after(2), network(0)
    federation.server.extractor.load_into(model.extractor)
    return federation.scored() + flat(model.features(PROBE)[0, :4])


COMPARISONS = [
    Comparison(
        "The first client's logits and Fisher trace after alignment and training",
        "xiyuanyang45/FedAS@1a4f5fd clientas.py, serveras.py",
        official=[-0.09288821, 0.03529785, -0.251761, -0.1737337, 4.561847],
        ours=first_client,
    ),
    Comparison(
        "Both clients' logits and four global features after two rounds, against PFLlib, which gives each "
        "client its own copy",
        pfllib("clientas.py", "serveras.py"),
        official=[
            0.08985664,
            0.5542213,
            -0.4743744,
            -0.6365848,
            -0.7416031,
            -0.5016174,
            -3.400824,
            0.06669615,
            0.8599234,
            0.7872778,
            -0.7666157,
            0.7318491,
        ],
        ours=outcome,
    ),
    Comparison(
        "The second client's logits after one round",
        "xiyuanyang45/FedAS@1a4f5fd clientas.py, serveras.py",
        official=[-0.4310067, -0.4920067, -3.011245, -0.03319548],
        ours=lambda: after(1).scored([1]),
        differs="The authors' second client receives an extractor that the first has already aligned in place.",
        recorded=[-0.4318148, -0.4904706, -3.011319, -0.03556989],
    ),
]
