description: "Sweep: HtFLlib's table 8, AG News with three model groups"
extends: htfl-table-7
sweep:
  preset: [htfl-ag-news-dirichlet]
  model: [HtFE-txt-2, HtFE-txt-4, HtFE-txt-6]
