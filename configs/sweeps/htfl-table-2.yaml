description: "Sweep: HtFLlib's table 2, CIFAR-100 with seven model groups"
extends: htfl-table-5
sweep:
  model: [HtFE-img-2, HtFE-img-3, HtFE-img-4, HtFE-img-9, Res34-HtC-img-4, HtFE-img-8-HtC-img-4, HtM-img-10]
per_method:  # these share a head, so the table has no figure for them where heads differ
  lg_fedavg: &same_head
    sweep.model: [HtFE-img-2, HtFE-img-3, HtFE-img-4, HtFE-img-9]
  fedgen: *same_head
  fedgh: *same_head
