"""Generates `trimtab/normal/schema.json` from a running API server.

OpenAPI gives the shape of each type, but not what becomes of a zero value: `hostNetwork: false` vanishes,
`privileged: false` stays, and their schemas are the same. So each scalar field is also tried on the server.

`newer` adds what later versions have, from their Go types.
"""
