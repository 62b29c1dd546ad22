description: "Sweep: HtFLlib's table 10, HAR and PAMAP2"
extends: htfl-table-7
sweep:
  preset: [htfl-har, htfl-pamap2]
