taskName: facts
description: Read each host's processors, memory, disks, system and GPUs, and note whether it can be reached.
inputs:
  scheduled:
    description: Leave out hosts that muster has never connected to, and hosts that refused their login.
    default: "false"
    choices: ["false", "true"]
readOnly: true
strategy: free
failureBudget: 100%
executionList:
  - stage:
      name: facts
      mode: Facts
      describe:
        scheduled: {{ .inputs.scheduled }}
        batchSize: 256
