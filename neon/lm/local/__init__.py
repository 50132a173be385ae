"""Models in this process. Everything here imports torch, so it is imported only once there is work to do."""
