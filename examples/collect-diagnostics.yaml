# Gathers what a vendor's support asks for, into <dataDir>/fetched/<ticket>/<host>/.
#   muster run examples/collect-diagnostics.yaml --hosts 'gpu[01-04]' ticket=case-1234
taskName: collect-diagnostics
inputs:
  ticket: {required: true, example: case-1234}
strategy: free
failureBudget: 100%
executionList:
  - stage:
      name: gather
      sudo: true
      mode: Script
      describe:
        script: |
          #!/bin/sh -e
          rm -rf /run/diagnostics
          mkdir -m 700 /run/diagnostics
          cd /run/diagnostics
          uname -a >uname.txt
          df -lh >df.txt
          ps -eo user,pid,stat,pcpu,pmem,comm >ps.txt
          dmesg >dmesg.txt 2>&1 || true
          if command -v nvidia-smi >/dev/null; then nvidia-smi -q >nvidia-smi.txt 2>&1 || true; fi
  - stage:
      name: fetch
      sudo: true
      mode: File
      type: Fetch
      describe:
        from: /run/diagnostics
        to: {{ .inputs.ticket }}
        maxSize: 100MB
  - stage:
      name: tidy
      sudo: true
      mode: Command
      describe:
        command: rm -rf /run/diagnostics
