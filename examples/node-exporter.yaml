# Installs or upgrades the Prometheus node exporter: one host first, then a quarter at a time.
#   muster run examples/node-exporter.yaml -f examples/node-exporter.values.yaml version=1.8.2
taskName: node-exporter
inputs:
  version: {default: "1.8.2"}
canary: 1
batch: 25%
executionList:
  - stage:
      name: download
      group: [{{ .group }}]
      sudo: true
      mode: File
      type: Local
      describe:
        uploadFile:
          fromNetwork: {{ .mirror }}/node_exporter-{{ .inputs.version }}
          fileSystem: /usr/local/bin/node_exporter
        mode: "0755"
        owner: root:root
  - stage:
      name: unit
      group: [{{ .group }}]
      sudo: true
      mode: File
      type: Content
      describe:
        path: /etc/systemd/system/node-exporter.service
        content: |
          [Unit]
          Description=Prometheus node exporter

          [Service]
          User=nobody
          ExecStart=/usr/local/bin/node_exporter --web.listen-address=:{{ .port }}
          Restart=on-failure

          [Install]
          WantedBy=multi-user.target
  - stage:
      name: restart
      group: [{{ .group }}]
      sudo: true
      mode: Command
      describe:
        command: systemctl daemon-reload && systemctl enable node-exporter && systemctl restart node-exporter
  - stage:
      name: serving
      group: [{{ .group }}]
      timeout: 1m
      mode: Wait
      type: URL
      describe:
        url: http://localhost:{{ .port }}/metrics
        contains: version="{{ .inputs.version }}"
onFailure:
  - stage:
      name: why
      sudo: true
      mode: Command
      describe:
        command: journalctl -u node-exporter -n 20 --no-pager
