description: "Sweep: HtFLlib's table 7, AG News and Shakespeare"
extends: htfl-table-1
sweep:
  preset: [htfl-ag-news-pathological, htfl-ag-news-dirichlet, htfl-shakespeare]
  method: [lg_fedavg, fedgen, fedgh, fml, fedkd, fedmrl, fd, fedproto, fedtgp]  # FedKTL needs images
