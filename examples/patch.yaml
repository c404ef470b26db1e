# Upgrades Debian or Ubuntu hosts two at a time, and reboots those that ask for it.
# A Slurm node is rebooted only if it is drained and empty.
#   muster run examples/patch.yaml --hosts 'login[1-4]'
taskName: patch
batch: 2
executionList:
  - stage:
      name: upgrade
      sudo: true
      timeout: 30m
      retries: 2
      retryDelay: 30s
      env: {DEBIAN_FRONTEND: noninteractive}
      mode: Command
      describe:
        command: apt-get -q update --error-on=any && apt-get -qy -o Dpkg::Options::=--force-confold upgrade
  - stage:
      name: reboot
      when: test -e /run/reboot-required
      mode: Reboot
  - stage:
      name: kernel
      mode: Command
      describe:
        command: uname -r
