"""Real machines: kits, the processes of server and sites, and runs submitted to them."""
