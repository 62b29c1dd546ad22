# The figures that HERO and HtFLlib print, as [mean, deviation], with the settings that each paper states.
# A run matches a block if it has the block's data, its protocol's settings and its own.
format: 1
notes:
  HERO: >-
    Mean ± standard deviation; the paper has five seeds. It states no backbone, optimiser or replay budget, and its
    streams are not ours, so the figures need not agree.
  HtFLlib: >-
    Mean ± standard deviation; the paper has three runs, which share one partition, while each of our seeds has its own.
may_replay: [glfc, refed_plus, tagfed, lga, fedcbdr, power, motion]
samples:  # the fewest that the whole dataset has
  cifar10: 60000
  cifar100: 60000
  tinyimagenet: 100000
  flowers102: 8000
  agnews: 127000
  shakespeare: 70000
  har: 10000
  pamap2: 14000
  ogbgmolpcba: 400000
protocols:
  hero-core:  # table 15
    {stream.scenario: class-il, stream.partition: dirichlet, stream.clients: 20, stream.tasks: 10,
     stream.participation: 0.25, stream.rounds: 40, train.epochs: 5, stream.train_per_class: null, stream.validation: 0}
  hero-molecules:  # section 4.3
    {stream.scenario: domain-il, metric: ap, stream.train_per_class: null, stream.validation: 0}
  htfllib:  # appendix A.1 and section 3.1.2
    {stream.scenario: static, stream.clients: 20, stream.participation: 1, stream.rounds: 1000, train.epochs: 1,
     train.batch_size: 10, train.lr: 0.01, train.optimizer: sgd, train.momentum: 0, train.augment: false,
     train.pretrain_epochs: 0, model.feature_dim: 512, eval.every: 1, stream.train_per_class: null, stream.validation: 0}
tables:
- {paper: HERO, table: 1, protocol: hero-core, data: cifar100, scores: [afa, af, b10],
   settings: {stream.alpha: 100, stream.rho: 0},
   methods: {
     local: [[34.21, 2.13], [55.37, 2.23], [31.83, 2.31]],
     fedavg: [[37.43, 2.43], [57.19, 2.31], [34.52, 2.33]],
     glfc: [[50.11, 1.83], [34.27, 1.73], [47.62, 1.93]],
     mfcl: [[44.83, 1.93], [32.61, 1.63], [41.39, 2.03]],
     target: [[32.79, 1.83], [36.43, 1.73], [30.12, 1.93]],
     lander: [[43.21, 1.73], [25.63, 1.43], [40.77, 1.83]],
     refed_plus: [[47.89, 1.83], [28.17, 1.53], [44.36, 1.93]],
     tagfed: [[50.73, 1.63], [24.61, 1.33], [47.94, 1.83]],
     lga: [[49.67, 1.73], [25.41, 1.33], [46.82, 1.83]],
     fedcbdr: [[53.91, 1.53], [22.73, 1.23], [50.86, 1.73]]}}
- {paper: HERO, table: 1, protocol: hero-core, data: cifar100, scores: [afa, af, b10],
   settings: {stream.alpha: 10, stream.rho: 0.5},
   methods: {
     local: [[29.14, 2.31], [62.43, 2.37], [22.76, 2.13]],
     fedavg: [[31.82, 2.51], [64.91, 2.43], [24.51, 2.23]],
     glfc: [[43.62, 2.03], [40.58, 1.83], [35.74, 2.13]],
     mfcl: [[39.27, 2.03], [37.92, 1.73], [32.63, 2.23]],
     target: [[28.61, 1.93], [42.53, 1.83], [23.84, 2.13]],
     lander: [[37.82, 1.91], [31.97, 1.63], [31.92, 2.11]],
     refed_plus: [[41.73, 1.93], [34.81, 1.73], [34.73, 2.13]],
     tagfed: [[47.92, 1.83], [29.63, 1.53], [42.71, 1.83]],
     lga: [[46.87, 1.83], [30.27, 1.53], [41.13, 1.93]],
     fedcbdr: [[48.16, 1.73], [31.72, 1.63], [40.93, 1.83]]}}
- {paper: HERO, table: 1, protocol: hero-core, data: cifar100, scores: [afa, af, b10],
   settings: {stream.alpha: 0.1, stream.rho: 1},
   methods: {
     local: [[20.73, 2.63], [70.42, 2.53], [12.41, 1.83]],
     fedavg: [[22.69, 2.93], [72.83, 2.63], [13.16, 2.03]],
     glfc: [[32.57, 2.53], [50.61, 2.13], [22.47, 2.13]],
     mfcl: [[31.83, 2.43], [47.92, 2.03], [22.83, 2.03]],
     target: [[25.42, 2.33], [51.33, 2.13], [18.92, 2.03]],
     lander: [[33.76, 2.23], [38.71, 1.83], [27.63, 1.93]],
     refed_plus: [[36.21, 2.23], [40.52, 1.93], [28.41, 1.93]],
     tagfed: [[42.83, 2.13], [34.27, 1.83], [35.92, 1.73]],
     lga: [[41.96, 2.23], [35.43, 1.83], [34.71, 1.83]],
     fedcbdr: [[39.74, 2.03], [39.93, 1.93], [31.87, 1.73]]}}
- {paper: HERO, table: 2, protocol: hero-core, data: tinyimagenet, scores: [afa, af, b10],
   settings: {stream.alpha: 100, stream.rho: 0},
   methods: {
     local: [[21.46, 1.83], [58.43, 2.13], [18.72, 1.63]],
     fedavg: [[22.83, 1.93], [60.17, 2.23], [19.31, 1.63]],
     glfc: [[35.47, 1.63], [38.62, 1.73], [32.76, 1.53]],
     mfcl: [[30.72, 1.63], [36.91, 1.63], [27.83, 1.53]],
     target: [[27.31, 1.53], [31.72, 1.53], [25.54, 1.43]],
     lander: [[31.29, 1.53], [23.63, 1.33], [29.52, 1.43]],
     refed_plus: [[32.71, 1.53], [28.53, 1.43], [30.14, 1.43]],
     tagfed: [[36.83, 1.43], [27.31, 1.33], [34.91, 1.33]],
     lga: [[35.72, 1.43], [28.72, 1.33], [33.61, 1.33]],
     fedcbdr: [[38.24, 1.33], [25.92, 1.23], [35.83, 1.23]]}}
- {paper: HERO, table: 2, protocol: hero-core, data: tinyimagenet, scores: [afa, af, b10],
   settings: {stream.alpha: 10, stream.rho: 0.5},
   methods: {
     local: [[17.63, 1.93], [65.28, 2.23], [11.94, 1.33]],
     fedavg: [[18.72, 2.03], [67.53, 2.33], [12.36, 1.43]],
     glfc: [[29.14, 1.83], [45.92, 1.93], [20.83, 1.43]],
     mfcl: [[25.91, 1.83], [43.67, 1.83], [18.92, 1.43]],
     target: [[23.64, 1.73], [38.27, 1.73], [17.83, 1.43]],
     lander: [[27.16, 1.73], [30.83, 1.63], [22.31, 1.43]],
     refed_plus: [[28.42, 1.73], [34.19, 1.63], [22.72, 1.43]],
     tagfed: [[33.62, 1.63], [32.87, 1.53], [28.96, 1.33]],
     lga: [[32.81, 1.63], [33.94, 1.53], [27.91, 1.33]],
     fedcbdr: [[32.67, 1.53], [35.61, 1.43], [26.82, 1.23]]}}
- {paper: HERO, table: 2, protocol: hero-core, data: tinyimagenet, scores: [afa, af, b10],
   settings: {stream.alpha: 0.1, stream.rho: 1},
   methods: {
     local: [[12.84, 2.23], [73.26, 2.53], [5.13, 1.13]],
     fedavg: [[13.31, 2.33], [75.84, 2.63], [5.62, 1.23]],
     glfc: [[22.17, 2.13], [55.92, 2.23], [11.82, 1.33]],
     mfcl: [[20.73, 2.13], [52.71, 2.13], [11.16, 1.33]],
     target: [[19.82, 2.03], [48.63, 2.03], [10.94, 1.33]],
     lander: [[23.91, 1.93], [39.84, 1.93], [14.37, 1.33]],
     refed_plus: [[24.52, 1.93], [43.17, 1.93], [14.26, 1.33]],
     tagfed: [[29.41, 1.83], [38.92, 1.83], [21.83, 1.23]],
     lga: [[28.76, 1.83], [40.14, 1.83], [20.96, 1.23]],
     fedcbdr: [[27.42, 1.73], [43.71, 1.83], [18.52, 1.23]]}}
- {paper: HERO, table: 17, protocol: hero-core, data: cifar100, scores: [afa, af, b10],
   settings: {stream.alpha: 0.1, stream.rho: 0},
   methods: {
     local: [[26.51, 2.33], [64.31, 2.37], [17.22, 2.13]],
     fedavg: [[29.44, 2.53], [66.43, 2.43], [19.03, 2.23]],
     glfc: [[41.07, 2.03], [43.13, 1.83], [33.51, 2.13]],
     mfcl: [[36.81, 2.03], [41.47, 1.73], [30.72, 2.23]],
     target: [[27.32, 1.93], [44.81, 1.83], [23.21, 2.13]],
     lander: [[35.54, 1.93], [33.23, 1.63], [29.72, 2.13]],
     refed_plus: [[39.52, 1.93], [36.87, 1.73], [32.44, 2.13]],
     tagfed: [[44.13, 1.83], [33.41, 1.53], [39.42, 2.03]],
     lga: [[43.32, 1.83], [33.93, 1.53], [38.64, 2.03]],
     fedcbdr: [[45.92, 1.73], [32.33, 1.43], [38.26, 1.93]]}}
- {paper: HERO, table: 17, protocol: hero-core, data: cifar100, scores: [afa, af, b10],
   settings: {stream.alpha: 100, stream.rho: 1},
   methods: {
     local: [[24.84, 2.41], [67.52, 2.43], [22.07, 2.31]],
     fedavg: [[27.62, 2.73], [69.61, 2.51], [23.73, 2.43]],
     glfc: [[39.93, 2.23], [46.12, 1.93], [38.73, 2.03]],
     mfcl: [[35.52, 2.23], [44.71, 1.83], [33.82, 2.03]],
     target: [[25.73, 2.13], [47.53, 1.93], [24.63, 2.03]],
     lander: [[34.21, 2.03], [37.23, 1.73], [32.54, 1.93]],
     refed_plus: [[38.62, 2.03], [40.11, 1.83], [35.73, 2.03]],
     tagfed: [[45.51, 1.93], [33.34, 1.53], [42.08, 1.83]],
     lga: [[44.84, 2.03], [34.01, 1.53], [41.61, 1.93]],
     fedcbdr: [[41.14, 1.83], [37.31, 1.73], [38.71, 1.83]]}}
- {paper: HERO, table: 18, protocol: hero-core, data: tinyimagenet, scores: [afa, af, b10],
   settings: {stream.alpha: 0.1, stream.rho: 0},
   methods: {
     local: [[16.93, 1.93], [67.21, 2.23], [8.71, 1.33]],
     fedavg: [[17.62, 2.03], [69.83, 2.33], [8.94, 1.43]],
     glfc: [[27.83, 1.83], [47.91, 1.93], [18.23, 1.43]],
     mfcl: [[24.31, 1.83], [45.72, 1.83], [16.91, 1.43]],
     target: [[22.52, 1.73], [39.73, 1.73], [16.23, 1.43]],
     lander: [[25.93, 1.73], [32.83, 1.63], [20.73, 1.43]],
     refed_plus: [[27.11, 1.73], [36.74, 1.73], [20.41, 1.43]],
     tagfed: [[32.21, 1.63], [35.13, 1.53], [27.63, 1.33]],
     lga: [[31.51, 1.63], [36.41, 1.53], [26.72, 1.33]],
     fedcbdr: [[31.83, 1.53], [37.92, 1.53], [25.93, 1.23]]}}
- {paper: HERO, table: 18, protocol: hero-core, data: tinyimagenet, scores: [afa, af, b10],
   settings: {stream.alpha: 100, stream.rho: 1},
   methods: {
     local: [[15.83, 2.03], [70.13, 2.33], [11.21, 1.43]],
     fedavg: [[16.23, 2.13], [72.42, 2.43], [11.63, 1.53]],
     glfc: [[26.21, 1.93], [52.33, 2.03], [22.83, 1.53]],
     mfcl: [[23.71, 1.93], [49.13, 1.93], [19.41, 1.53]],
     target: [[21.82, 1.83], [44.93, 1.83], [18.72, 1.43]],
     lander: [[24.73, 1.83], [38.32, 1.73], [22.83, 1.43]],
     refed_plus: [[26.17, 1.83], [42.41, 1.83], [22.31, 1.43]],
     tagfed: [[32.61, 1.73], [34.93, 1.53], [29.51, 1.23]],
     lga: [[31.72, 1.73], [36.43, 1.53], [28.42, 1.33]],
     fedcbdr: [[30.21, 1.63], [41.82, 1.63], [26.37, 1.33]]}}
- {paper: HERO, table: 4, protocol: hero-molecules, data: ogbgmolpcba, scores: [afa, af],
   settings: {stream.tasks: 5},
   methods: {
     fedavg: [[22.40, 0.70], [4.20, 0.50]], power: [[24.40, 0.60], [2.60, 0.40]], motion: [[25.60, 0.50], [1.80, 0.30]]}}
- {paper: HERO, table: 4, protocol: hero-molecules, data: ogbgmolpcba, scores: [afa, af],
   settings: {stream.tasks: 15},
   methods: {
     fedavg: [[20.60, 0.80], [6.10, 0.60]], power: [[22.70, 0.70], [3.90, 0.50]], motion: [[24.00, 0.60], [2.80, 0.40]]}}
- {paper: HERO, table: 4, protocol: hero-molecules, data: ogbgmolpcba, scores: [afa, af],
   settings: {stream.tasks: 25},
   methods: {
     fedavg: [[19.20, 0.90], [7.60, 0.80]], power: [[21.50, 0.80], [5.10, 0.70]], motion: [[22.80, 0.70], [3.90, 0.60]]}}
- {paper: HtFLlib, table: 1, protocol: htfllib, data: cifar10, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: pathological, stream.classes_per_client: 2},
   methods: {
     lg_fedavg: [[86.82, 0.26]], fedgen: [[82.83, 0.65]], fedgh: [[86.59, 0.23]], fml: [[87.06, 0.24]],
     fedkd: [[87.32, 0.31]], fedmrl: [[87.80, 0.30]], fd: [[87.24, 0.06]], fedproto: [[83.39, 0.15]],
     fedtgp: [[90.02, 0.30]], fedktl: [[88.43, 0.13]]}}
- {paper: HtFLlib, table: 1, protocol: htfllib, data: cifar10, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: htfllib-dirichlet, stream.alpha: 0.1},
   methods: {
     lg_fedavg: [[84.55, 0.51]], fedgen: [[82.55, 0.49]], fedgh: [[84.43, 0.31]], fml: [[85.88, 0.08]],
     fedkd: [[86.45, 0.10]], fedmrl: [[86.20, 0.40]], fd: [[86.01, 0.31]], fedproto: [[82.07, 1.64]],
     fedtgp: [[88.15, 0.43]], fedktl: [[87.63, 0.07]]}}
- {paper: HtFLlib, table: 1, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: pathological, stream.classes_per_client: 10},
   methods: {
     lg_fedavg: [[57.01, 0.66]], fedgen: [[58.26, 0.36]], fedgh: [[57.19, 0.20]], fml: [[55.15, 0.14]],
     fedkd: [[56.56, 0.27]], fedmrl: [[59.80, 0.50]], fd: [[56.99, 0.27]], fedproto: [[53.59, 0.29]],
     fedtgp: [[61.86, 0.30]], fedktl: [[62.01, 0.28]]}}
- {paper: HtFLlib, table: 1, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: htfllib-dirichlet, stream.alpha: 0.1},
   methods: {
     lg_fedavg: [[40.65, 0.07]], fedgen: [[38.73, 0.14]], fedgh: [[40.99, 0.51]], fml: [[39.86, 0.25]],
     fedkd: [[40.56, 0.31]], fedmrl: [[41.20, 0.50]], fd: [[41.54, 0.08]], fedproto: [[36.34, 0.28]],
     fedtgp: [[46.94, 0.12]], fedktl: [[46.94, 0.23]]}}
- {paper: HtFLlib, table: 1, protocol: htfllib, data: flowers102, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: pathological, stream.classes_per_client: 10},
   methods: {
     lg_fedavg: [[58.88, 0.28]], fedgen: [[59.90, 0.15]], fedgh: [[59.27, 0.33]], fml: [[57.79, 0.31]],
     fedkd: [[54.82, 0.35]], fedmrl: [[60.90, 0.80]], fd: [[58.51, 0.34]], fedproto: [[55.13, 0.17]],
     fedtgp: [[68.98, 0.43]], fedktl: [[64.72, 0.62]]}}
- {paper: HtFLlib, table: 1, protocol: htfllib, data: flowers102, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: htfllib-dirichlet, stream.alpha: 0.1},
   methods: {
     lg_fedavg: [[45.93, 0.48]], fedgen: [[45.30, 0.17]], fedgh: [[46.13, 0.17]], fml: [[46.08, 0.53]],
     fedkd: [[48.52, 0.28]], fedmrl: [[48.56, 0.23]], fd: [[49.13, 0.85]], fedproto: [[41.21, 0.22]],
     fedtgp: [[53.68, 0.31]], fedktl: [[53.16, 0.08]]}}
- {paper: HtFLlib, table: 1, protocol: htfllib, data: tinyimagenet, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: pathological, stream.classes_per_client: 20},
   methods: {
     lg_fedavg: [[32.04, 0.17]], fedgen: [[29.80, 1.11]], fedgh: [[32.55, 0.37]], fml: [[31.38, 0.15]],
     fedkd: [[32.64, 0.36]], fedmrl: [[33.20, 0.40]], fd: [[31.49, 0.38]], fedproto: [[29.28, 0.36]],
     fedtgp: [[34.56, 0.27]], fedktl: [[34.74, 0.17]]}}
- {paper: HtFLlib, table: 1, protocol: htfllib, data: tinyimagenet, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: htfllib-dirichlet, stream.alpha: 0.1},
   methods: {
     lg_fedavg: [[24.06, 0.10]], fedgen: [[19.60, 0.08]], fedgh: [[24.01, 0.11]], fml: [[24.25, 0.14]],
     fedkd: [[25.51, 0.35]], fedmrl: [[25.83, 0.31]], fd: [[24.87, 0.31]], fedproto: [[19.01, 0.10]],
     fedtgp: [[27.37, 0.12]], fedktl: [[28.17, 0.19]]}}
- {paper: HtFLlib, table: 2, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-2, stream.partition: htfllib-dirichlet, stream.alpha: 0.1},
   methods: {
     lg_fedavg: [[46.61, 0.24]], fedgen: [[43.92, 0.11]], fedgh: [[46.70, 0.35]], fml: [[45.94, 0.16]],
     fedkd: [[46.33, 0.24]], fedmrl: [[46.60, 0.40]], fd: [[46.88, 0.13]], fedproto: [[43.97, 0.19]],
     fedtgp: [[49.82, 0.29]], fedktl: [[48.06, 0.19]]}}
- {paper: HtFLlib, table: 2, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-3, stream.partition: htfllib-dirichlet, stream.alpha: 0.1},
   methods: {
     lg_fedavg: [[45.56, 0.37]], fedgen: [[43.65, 0.43]], fedgh: [[45.24, 0.23]], fml: [[43.05, 0.06]],
     fedkd: [[43.16, 0.49]], fedmrl: [[44.50, 0.60]], fd: [[43.53, 0.21]], fedproto: [[38.14, 0.64]],
     fedtgp: [[49.65, 0.37]], fedktl: [[49.83, 0.44]]}}
- {paper: HtFLlib, table: 2, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-4, stream.partition: htfllib-dirichlet, stream.alpha: 0.1},
   methods: {
     lg_fedavg: [[43.91, 0.16]], fedgen: [[40.47, 1.09]], fedgh: [[43.29, 0.17]], fml: [[43.00, 0.08]],
     fedkd: [[43.21, 0.37]], fedmrl: [[44.20, 0.20]], fd: [[43.56, 0.14]], fedproto: [[34.67, 0.55]],
     fedtgp: [[46.54, 0.14]], fedktl: [[47.06, 0.21]]}}
- {paper: HtFLlib, table: 2, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-9, stream.partition: htfllib-dirichlet, stream.alpha: 0.1},
   methods: {
     lg_fedavg: [[42.04, 0.26]], fedgen: [[40.28, 0.54]], fedgh: [[43.02, 0.86]], fml: [[42.41, 0.28]],
     fedkd: [[42.15, 0.36]], fedmrl: [[43.90, 0.40]], fd: [[42.09, 0.20]], fedproto: [[32.74, 0.82]],
     fedtgp: [[48.05, 0.19]], fedktl: [[50.33, 0.35]]}}
- {paper: HtFLlib, table: 2, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: Res34-HtC-img-4, stream.partition: htfllib-dirichlet, stream.alpha: 0.1},
   methods: {
     fml: [[41.03, 0.20]], fedkd: [[39.77, 0.42]], fedmrl: [[45.79, 0.42]], fd: [[44.72, 0.13]],
     fedproto: [[32.26, 0.19]], fedtgp: [[48.19, 0.27]], fedktl: [[44.54, 0.52]]}}
- {paper: HtFLlib, table: 2, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8-HtC-img-4, stream.partition: htfllib-dirichlet, stream.alpha: 0.1},
   methods: {
     fml: [[39.23, 0.42]], fedkd: [[40.59, 0.51]], fedmrl: [[42.58, 0.23]], fd: [[41.67, 0.06]],
     fedproto: [[25.57, 0.72]], fedtgp: [[44.53, 0.16]], fedktl: [[41.04, 0.43]]}}
- {paper: HtFLlib, table: 2, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtM-img-10, stream.partition: htfllib-dirichlet, stream.alpha: 0.1},
   methods: {
     fml: [[39.87, 0.09]], fedkd: [[40.36, 0.12]], fedmrl: [[42.10, 0.10]], fd: [[40.95, 0.04]],
     fedproto: [[36.06, 0.10]], fedtgp: [[41.91, 0.21]], fedktl: [[45.84, 0.15]]}}
- {paper: HtFLlib, table: 3, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: htfllib-dirichlet, stream.alpha: 0.01},
   methods: {
     lg_fedavg: [[66.62]], fedgen: [[66.61]], fedgh: [[65.23]], fml: [[64.53]],
     fedkd: [[64.93]], fedmrl: [[68.82]], fd: [[67.01]], fedproto: [[60.62]],
     fedtgp: [[69.28]], fedktl: [[71.25]]}}
- {paper: HtFLlib, table: 3, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: htfllib-dirichlet, stream.alpha: 0.5},
   methods: {
     lg_fedavg: [[21.32]], fedgen: [[21.19]], fedgh: [[21.21]], fml: [[20.05]],
     fedkd: [[21.52]], fedmrl: [[22.33]], fd: [[22.13]], fedproto: [[19.34]],
     fedtgp: [[21.80]], fedktl: [[25.06]]}}
- {paper: HtFLlib, table: 3, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: htfllib-dirichlet, stream.alpha: 1},
   methods: {
     lg_fedavg: [[15.73]], fedgen: [[15.41]], fedgh: [[15.53]], fml: [[16.02]],
     fedkd: [[16.34]], fedmrl: [[16.32]], fd: [[16.42]], fedproto: [[12.63]],
     fedtgp: [[19.03]], fedktl: [[19.91]]}}
- {paper: HtFLlib, table: 4, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: htfllib-dirichlet, stream.alpha: 0.1, stream.clients: 50, stream.participation: 0.5},
   methods: {
     lg_fedavg: [[37.81, 0.12]], fedgen: [[37.95, 0.25]], fedgh: [[37.30, 0.44]], fml: [[38.47, 0.14]],
     fedkd: [[38.25, 0.41]], fedmrl: [[38.60, 0.20]], fd: [[38.51, 0.36]], fedproto: [[33.03, 0.42]],
     fedtgp: [[43.17, 0.23]], fedktl: [[43.16, 0.82]]}}
- {paper: HtFLlib, table: 4, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: htfllib-dirichlet, stream.alpha: 0.1, stream.clients: 100, stream.participation: 0.5},
   methods: {
     lg_fedavg: [[35.14, 0.47]], fedgen: [[34.52, 0.31]], fedgh: [[34.32, 0.16]], fml: [[36.09, 0.28]],
     fedkd: [[35.62, 0.55]], fedmrl: [[36.40, 0.60]], fd: [[36.06, 0.24]], fedproto: [[28.95, 0.51]],
     fedtgp: [[41.57, 0.30]], fedktl: [[39.73, 0.87]]}}
- {paper: HtFLlib, table: 4, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: htfllib-dirichlet, stream.alpha: 0.1, stream.clients: 200, stream.participation: 0.5},
   methods: {
     lg_fedavg: [[27.93, 0.04]], fedgen: [[28.01, 0.24]], fedgh: [[29.27, 0.39]], fml: [[30.55, 0.52]],
     fedkd: [[31.82, 0.50]], fedmrl: [[30.66, 0.78]], fd: [[31.26, 0.13]], fedproto: [[24.28, 0.46]],
     fedtgp: [[32.28, 0.68]], fedktl: [[34.24, 0.45]]}}
- {paper: HtFLlib, table: 4, protocol: htfllib, data: cifar100, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-img-8, stream.partition: htfllib-dirichlet, stream.alpha: 0.1, stream.clients: 100, stream.participation: 0.1},
   methods: {
     lg_fedavg: [[41.01, 0.29]], fedgen: [[34.30, 0.51]], fedgh: [[40.34, 0.81]], fml: [[35.24, 0.91]],
     fedkd: [[36.53, 0.27]], fedmrl: [[41.70, 0.30]], fd: [[41.23, 0.53]], fedproto: [[28.64, 0.95]],
     fedtgp: [[32.53, 0.51]], fedktl: [[37.61, 0.42]]}}
- {paper: HtFLlib, table: 5, protocol: htfllib, data: cifar100, scores: [up, down],
   settings: {model.name: HtFE-img-8, stream.partition: htfllib-dirichlet, stream.alpha: 0.1},
   methods: {
     lg_fedavg: [[3.93], [3.93]], fedgen: [[3.93], [29.22]], fedgh: [[1.75], [3.93]],
     fml: [[70.57], [70.57]], fedkd: [[63.02], [63.02]], fedmrl: [[70.57], [70.57]],
     fd: [[0.34], [0.76]], fedproto: [[1.75], [3.89]], fedtgp: [[1.75], [3.89]],
     fedktl: [[0.34], [27.35]]}}
- {paper: HtFLlib, table: 7, protocol: htfllib, data: agnews, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-txt-6, stream.partition: pathological, stream.rounds: 100},
   methods: {
     lg_fedavg: [[52.52, 0.04]], fedgen: [[57.08, 0.11]], fedgh: [[64.01, 0.28]], fml: [[54.33, 0.13]],
     fedkd: [[56.39, 0.27]], fedmrl: [[57.01, 0.05]], fd: [[60.35, 0.02]], fedproto: [[38.55, 0.12]],
     fedtgp: [[45.42, 0.23]]}}
- {paper: HtFLlib, table: 7, protocol: htfllib, data: agnews, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-txt-6, stream.partition: htfllib-dirichlet, stream.alpha: 0.1, stream.rounds: 100},
   methods: {
     lg_fedavg: [[71.89, 0.20]], fedgen: [[77.16, 0.25]], fedgh: [[79.72, 0.19]], fml: [[83.13, 0.21]],
     fedkd: [[88.62, 0.05]], fedmrl: [[88.69, 0.16]], fd: [[87.73, 0.17]], fedproto: [[47.16, 0.15]],
     fedtgp: [[64.70, 0.19]]}}
- {paper: HtFLlib, table: 7, protocol: htfllib, data: shakespeare, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-txt-6, stream.partition: natural, stream.clients: 118, stream.rounds: 100},
   methods: {
     lg_fedavg: [[55.87, 0.52]], fedgen: [[57.18, 0.31]], fedgh: [[49.81, 0.47]], fml: [[49.62, 0.24]],
     fedkd: [[50.08, 0.62]], fedmrl: [[42.49, 0.54]], fd: [[35.46, 0.13]], fedproto: [[13.15, 0.17]],
     fedtgp: [[32.67, 0.44]]}}
- {paper: HtFLlib, table: 8, protocol: htfllib, data: agnews, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-txt-2, stream.partition: htfllib-dirichlet, stream.alpha: 0.1, stream.rounds: 100},
   methods: {
     lg_fedavg: [[83.63, 0.09]], fedgen: [[83.53, 0.07]], fedgh: [[85.35, 0.02]], fml: [[81.83, 0.07]],
     fedkd: [[88.14, 0.01]], fedmrl: [[85.72, 0.12]], fd: [[91.35, 0.14]], fedproto: [[52.88, 0.04]],
     fedtgp: [[47.11, 0.14]]}}
- {paper: HtFLlib, table: 8, protocol: htfllib, data: agnews, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-txt-4, stream.partition: htfllib-dirichlet, stream.alpha: 0.1, stream.rounds: 100},
   methods: {
     lg_fedavg: [[74.69, 0.24]], fedgen: [[81.30, 0.29]], fedgh: [[77.04, 0.24]], fml: [[85.92, 0.14]],
     fedkd: [[88.06, 0.27]], fedmrl: [[87.69, 0.19]], fd: [[79.06, 0.25]], fedproto: [[35.66, 0.19]],
     fedtgp: [[62.97, 0.21]]}}
- {paper: HtFLlib, table: 9, protocol: htfllib, data: agnews, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-txt-5-1, stream.partition: htfllib-dirichlet, stream.alpha: 0.1, stream.rounds: 100},
   methods: {
     lg_fedavg: [[96.18, 0.06]], fedgen: [[95.99, 0.14]], fedgh: [[95.76, 0.02]], fml: [[96.57, 0.01]],
     fedkd: [[96.10, 0.07]], fedmrl: [[96.06, 0.14]], fd: [[96.10, 0.13]], fedproto: [[95.91, 0.08]],
     fedtgp: [[96.04, 0.08]]}}
- {paper: HtFLlib, table: 9, protocol: htfllib, data: agnews, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-txt-5-2, stream.partition: htfllib-dirichlet, stream.alpha: 0.1, stream.rounds: 100},
   methods: {
     lg_fedavg: [[96.17, 0.06]], fedgen: [[95.96, 0.06]], fedgh: [[95.88, 0.13]], fml: [[96.52, 0.05]],
     fedkd: [[95.20, 0.01]], fedmrl: [[95.95, 0.09]], fd: [[96.17, 0.11]], fedproto: [[95.92, 0.04]],
     fedtgp: [[95.93, 0.06]]}}
- {paper: HtFLlib, table: 9, protocol: htfllib, data: agnews, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-txt-5-3, stream.partition: htfllib-dirichlet, stream.alpha: 0.1, stream.rounds: 100},
   methods: {
     lg_fedavg: [[95.86, 0.07]], fedgen: [[95.70, 0.05]], fedgh: [[95.88, 0.06]], fml: [[96.31, 0.04]],
     fedkd: [[95.40, 0.10]], fedmrl: [[95.85, 0.07]], fd: [[95.99, 0.13]], fedproto: [[95.85, 0.04]],
     fedtgp: [[96.04, 0.12]]}}
- {paper: HtFLlib, table: 10, protocol: htfllib, data: har, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-sen-8, stream.partition: natural, stream.clients: 30, stream.rounds: 500},
   methods: {
     lg_fedavg: [[94.64, 0.14]], fedgen: [[93.98, 0.25]], fedgh: [[94.25, 0.14]], fml: [[94.58, 0.13]],
     fedkd: [[95.27, 0.15]], fedmrl: [[94.34, 0.24]], fd: [[95.71, 0.01]], fedproto: [[92.01, 0.63]],
     fedtgp: [[90.11, 1.69]]}}
- {paper: HtFLlib, table: 10, protocol: htfllib, data: pamap2, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-sen-8, stream.partition: natural, stream.clients: 9, stream.rounds: 500},
   methods: {
     lg_fedavg: [[92.71, 0.11]], fedgen: [[91.36, 0.04]], fedgh: [[90.11, 0.06]], fml: [[90.78, 0.10]],
     fedkd: [[94.40, 0.02]], fedmrl: [[91.44, 0.33]], fd: [[91.34, 0.02]], fedproto: [[84.17, 0.02]],
     fedtgp: [[76.99, 0.11]]}}
- {paper: HtFLlib, table: 11, protocol: htfllib, data: har, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-sen-2, stream.partition: natural, stream.clients: 30, stream.rounds: 500},
   methods: {
     lg_fedavg: [[94.62, 0.01]], fedgen: [[94.86, 0.17]], fedgh: [[94.23, 0.05]], fml: [[94.86, 0.20]],
     fedkd: [[95.70, 0.54]], fedmrl: [[94.59, 0.39]], fd: [[95.76, 0.02]], fedproto: [[95.44, 0.47]],
     fedtgp: [[96.73, 0.42]]}}
- {paper: HtFLlib, table: 11, protocol: htfllib, data: har, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-sen-3, stream.partition: natural, stream.clients: 30, stream.rounds: 500},
   methods: {
     lg_fedavg: [[94.60, 0.02]], fedgen: [[94.99, 0.04]], fedgh: [[94.28, 0.01]], fml: [[94.95, 0.11]],
     fedkd: [[96.07, 0.03]], fedmrl: [[94.77, 0.19]], fd: [[95.75, 0.03]], fedproto: [[95.79, 0.03]],
     fedtgp: [[97.03, 0.12]]}}
- {paper: HtFLlib, table: 11, protocol: htfllib, data: har, scores: [best_accuracy_on_test],
   settings: {model.name: HtFE-sen-5, stream.partition: natural, stream.clients: 30, stream.rounds: 500},
   methods: {
     lg_fedavg: [[94.72, 0.06]], fedgen: [[93.73, 0.11]], fedgh: [[94.06, 0.12]], fml: [[94.58, 0.08]],
     fedkd: [[95.39, 0.08]], fedmrl: [[94.32, 0.22]], fd: [[95.70, 0.01]], fedproto: [[92.44, 0.03]],
     fedtgp: [[91.31, 0.11]]}}
