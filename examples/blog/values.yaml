tag: 1.27-alpine
