apiVersion: example.trimtab.dev/v1
kind: Site
metadata:
  name: hello
spec:
  image: registry.example.com/hello:1.0
  port: 8080
  settings:
    GREETING: hello
