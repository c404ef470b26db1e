# Joins spare hosts to a pool. The pool's settings say what each stage does, and
# the request says which hosts.
#
# To change it, store a copy and name that in the pool's tasks.scaleUp. Stages
# of your own can go anywhere before "release". The Salt stages and "baseline"
# can be left out; the others must stay, in this order.
taskName: scale-up
description: Join spare hosts to a Slurm pool, and open each to users only after its test job.
strategy: free
failureBudget: 100%
rollback: true
executionList:
  - stage: {name: controller, mode: Slurm, type: Controller}
  - stage: {name: preflight, mode: Node, type: Preflight}
  - stage: {name: salt preflight, mode: Salt, type: Preflight}
  - stage: {name: baseline, mode: Node, type: Baseline}
  - stage: {name: salt install, mode: Salt, type: Install}
  - stage: {name: compare, mode: Node, type: Compare}
  - stage: {name: salt minion, mode: Salt, type: Minion}
  - stage: {name: salt accept, mode: Salt, type: Accept}
  - stage: {name: salt ping, mode: Salt, type: Ping}
  - stage: {name: key, mode: Slurm, type: Key}
  - stage: {name: reserve, mode: Slurm, type: Reserve}
  - stage: {name: slurmd, mode: Slurm, type: Start}
  - stage: {name: checks, mode: Node, type: Checks}
  - stage: {name: test job, mode: Slurm, type: TestJob}
  - stage: {name: release, mode: Slurm, type: Release}
