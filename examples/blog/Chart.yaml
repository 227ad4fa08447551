apiVersion: v2
name: blog
description: The chart that `make demo` scans and follows.
version: 1.0.0
