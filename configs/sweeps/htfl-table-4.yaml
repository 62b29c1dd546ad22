description: "Sweep: HtFLlib's table 4, CIFAR-100 with many clients and partial participation"
extends: htfl-table-5
settings:
  half-of-50: {stream.clients: 50, stream.participation: 0.5}
  half-of-100: {stream.clients: 100, stream.participation: 0.5}
  half-of-200: {stream.clients: 200, stream.participation: 0.5}
  tenth-of-100: {stream.clients: 100, stream.participation: 0.1}
sweep:
  setting: [half-of-50, half-of-100, half-of-200, tenth-of-100]
