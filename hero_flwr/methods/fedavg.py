from hero_flwr.methods.base import Method

METHOD = Method(
    name="fedavg",
    description="FedAvg: the mean of the clients' models, weighted by samples",
    paper="McMahan et al., 2017",
    strategy="hero_flwr.strategies.fedavg:FedAvg",
    client="hero_flwr.clients.fedavg:FedAvgClient",
    scored="global",
    needs=["same_model"],
)
