description: "Sweep: HtFLlib's table 11, HAR with three model groups"
extends: htfl-table-7
sweep:
  preset: [htfl-har]
  model: [HtFE-sen-2, HtFE-sen-3, HtFE-sen-5]
