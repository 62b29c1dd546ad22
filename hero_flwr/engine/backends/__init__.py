"""What carries messages between the server and the clients in a simulation: a plain call, or Ray."""
