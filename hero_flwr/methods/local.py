from hero_flwr.methods.base import Assumptions, Method

METHOD = Method(
    name="local",
    description="Local-Only: each client trains alone, in the rounds that the trace gives it",
    strategy="hero_flwr.strategies.local:Local",
    client="hero_flwr.clients.local:LocalClient",
    graphs=["node", "molecule"],
    assumptions=Assumptions(personalization=True),
)
