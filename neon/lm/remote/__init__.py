"""What the server back end is made of: the connection, the dialect that a server speaks, and its replies."""
