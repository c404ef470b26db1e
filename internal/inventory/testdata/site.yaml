---
all:
  vars:
    ansible_user: everyone
    enabled: yes
    word: "yes"
    mode: 0644
    commit: 1234e56
    numbers: [-0, 1.10, 1_000, 0x1f, 0b11, .5, 1.5e+3]
    texts: [089, 0o17, 1.5e3, 0X1F]
  hosts:
    bastion.example.org:2200:
    "[2001:db8::1]:2201":
  children:
    cluster:
      vars: &cluster
        ansible_user: cluster-admin
        ansible_port: "2222"
        mounts: [/home, {path: /scratch, size: 1.5}]
      children:
        gpu:
          hosts:
            gpu[01:04]:
            gpu03: &third
              ansible_host: 192.0.2.3
              slots: 8
        cpu:
          vars:
            <<: [*third, *cluster]
            ansible_user: cpu-admin
            ansible_host: ~
          hosts:
            cpu[8:11].example.org: {ansible_ssh_port: 22}
            gpu04:
login:
  hosts: login1
empty:
