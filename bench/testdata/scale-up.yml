# The steps of muster's scale-up without Salt, as one would write them for
# Ansible: no facts, the free strategy, and one task where one will do.
- hosts: ctl
  gather_facts: false
  tasks:
    - slurp: {src: /etc/munge/munge.key}
      register: key
    - shell: scontrol show config | grep -q enable_configless && slurmd -V && id -u slurm && date +%s && munge -n
      register: controller

- hosts: nodes
  gather_facts: false
  strategy: free
  vars:
    controller: "{{ hostvars.ctl.controller.stdout_lines }}"
    name_: "{{ inventory_hostname }}"
  tasks:
    - name: preflight
      shell: |
        set -e
        if pgrep -x 'slurmd|slurmctld|slurmstepd'; then exit 1; fi
        timeout 5 bash -c '</dev/tcp/{{ hostvars.ctl.ansible_host }}/6817'
        [ "$(slurmd -V)" = "{{ controller[0] }}" ]
        [ "$(id -u slurm)" = {{ controller[1] }} ]
        [ $(($(date +%s) - {{ controller[2] }})) -lt 300 ]
        slurmd -C | head -n 1
      register: hardware
    - name: key
      copy:
        content: "{{ hostvars.ctl.key.content }}"
        dest: /etc/munge/munge.key.base64
        mode: "0400"
    - name: munge
      shell: |
        set -e
        base64 -d /etc/munge/munge.key.base64 | install -o munge -m 400 /dev/stdin /etc/munge/munge.key
        rm /etc/munge/munge.key.base64
        setpriv --reuid munge --regid munge --clear-groups munged
        echo '{{ controller[3] }}' | unmunge
    - name: reserve
      delegate_to: ctl
      shell: |
        set -e
        scontrol create {{ hardware.stdout }} NodeAddr={{ hostvars[name_].ansible_host }} Feature=pool State=FUTURE
        scontrol create reservation ReservationName=verify-{{ name_ }} Nodes={{ name_ }} Users=root StartTime=now Duration=infinite Flags=IGNORE_JOBS
    - name: slurmd
      command: slurmd -Z --conf-server {{ hostvars.ctl.ansible_host }} --conf Feature=pool
    - name: test job
      delegate_to: ctl
      shell: |
        set -e
        until scontrol show node {{ name_ }} | grep -q 'SlurmdStartTime=2'; do sleep 0.1; done
        scontrol show node {{ name_ }} | grep -q Partitions=main
        [ "$(srun -Q --reservation=verify-{{ name_ }} -w {{ name_ }} -t1 -D /tmp uname -n)" = {{ name_ }} ]
    - name: release
      delegate_to: ctl
      shell: until scontrol delete ReservationName=verify-{{ name_ }}; do sleep 0.1; done
