# Takes a pool's nodes through a task of yours, a few at a time and a canary
# first. Your task's stages go in before "verify". A node that fails stays
# drained.
#
# To change it, store a copy and name that in the pool's tasks.maintain. Stages
# of your own can go anywhere before "resume"; these must stay, in this order.
taskName: maintain
description: Drain each node in turn, work on it, and resume it only after a test job.
strategy: free
rollback: true
executionList:
  - stage: {name: controller, mode: Slurm, type: Controller}
  - stage: {name: turn, mode: Pool, type: Turn}
  - stage: {name: drain, mode: Pool, type: Drain}
  - stage: {name: reserve, mode: Pool, type: Hold}
  - stage: {name: verify, mode: Pool, type: Verify}
  - stage: {name: resume, mode: Pool, type: Resume}
