# Copies prolog.d from muster's files folder to the nodes, sending only what has changed.
#   cp -r examples/files data/
#   muster run examples/prolog.yaml --hosts gpu
taskName: prolog
canary: 1
executionList:
  - stage:
      name: copy
      sudo: true
      mode: File
      type: LocalFiles
      describe:
        from: prolog.d
        to: /etc/slurm
        mode: "0755"
        owner: root:root
  - stage:
      name: check
      mode: Script
      describe:
        script: |
          for script in /etc/slurm/prolog.d/*; do sh -n "$script" || exit; done
