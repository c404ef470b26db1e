# Takes nodes out of a pool once their jobs have ended, and makes their hosts
# spares again. Until "remove" starts on a node, a cancel resumes it.
#
# To change it, store a copy and name that in the pool's tasks.scaleDown. Stages
# of your own can go anywhere; these must stay, in this order.
taskName: scale-down
description: Drain nodes, wait for their jobs, and return their hosts to the spares.
strategy: free
failureBudget: 100%
rollback: true
executionList:
  - stage: {name: drain, mode: Pool, type: Drain}
  - stage: {name: remove, mode: Pool, type: Remove}
  - stage: {name: salt, mode: Salt, type: Leave}
  - stage: {name: spare, mode: Pool, type: Spare}
