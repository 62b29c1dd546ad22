description: "Sweep: HtFLlib's table 9, AG News with Transformers"
extends: htfl-table-8
sweep:
  model: [HtFE-txt-5-1, HtFE-txt-5-2, HtFE-txt-5-3]
