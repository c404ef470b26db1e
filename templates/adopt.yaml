# Records nodes that are already running as a pool's. It changes nothing on the
# hosts or in Slurm.
taskName: adopt
description: Make running nodes part of a pool, as they are.
strategy: free
failureBudget: 100%
executionList:
  - stage: {name: controller, mode: Slurm, type: Controller}
  - stage: {name: adopt, mode: Pool, type: Adopt}
