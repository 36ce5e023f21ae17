# What standby/ and consumer-group/ share.
resources: [deployment.yaml, budget.yaml]
images:
  - name: sluice
    newName: registry.example.com/sluice # where you pushed the image
    newTag: latest
