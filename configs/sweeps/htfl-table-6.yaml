description: "Sweep: HtFLlib's table 6, pretrained models on three medical datasets"
extends: htfl-table-1
sweep:
  preset: [htfl-black-box-kvasir, htfl-black-box-covidx, htfl-black-box-camelyon17]
  method: [fml, fd]
