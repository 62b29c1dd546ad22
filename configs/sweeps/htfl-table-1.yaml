# hero sweep htfl-table-1 --out runs/table-1 paths.htfl-flowers102-dirichlet=FOLDER ...
#
# Each preset says what data it reads. The other tables take their methods and seeds from this file.
description: "Sweep: HtFLlib's table 1, four image datasets under two kinds of label skew"
keep_state: false  # scores and logs stay; one job's private models take over a GB
sweep:
  preset:
    - htfl-cifar10-pathological
    - htfl-cifar100-pathological
    - htfl-flowers102-pathological
    - htfl-tiny-imagenet-pathological
    - htfl-cifar10-dirichlet
    - htfl-cifar100-dirichlet
    - htfl-flowers102-dirichlet
    - htfl-tiny-imagenet-dirichlet
  method: [lg_fedavg, fedgen, fedgh, fml, fedkd, fedmrl, fd, fedproto, fedtgp, fedktl]
  seed: [0, 1, 2]  # paper, appendix A.1: three repeats
