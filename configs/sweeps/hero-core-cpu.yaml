description: "Sweep: HERO-Core's ten methods and the two reference points on core-cpu, 48 jobs"
extends: core-cpu
sweep:
  method: [local, fedavg, glfc, lga, target, mfcl, lander, refed_plus, tagfed, fedcbdr, replay, joint]
  setting: [easy, joint-hard]
  seed: [0, 1]
