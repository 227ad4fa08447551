"""What `trimtab wrap` makes of the instructions that manifests hold for Helm, Argo CD, Flux and kapp."""
