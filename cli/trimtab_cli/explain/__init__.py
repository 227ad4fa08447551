"""`trimtab explain`: `facts` reads the cluster, and `account` and `restarts` put what it read into words."""
