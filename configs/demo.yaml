description: Five tasks of digits on ten clients; the shared defaults, with no download
dataset:
  name: digits
