"""What the server and the clients both know: the protocol, the job and its run folder."""
