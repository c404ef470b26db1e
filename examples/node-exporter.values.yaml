group: nodes
mirror: https://mirror.example.org/prometheus
port: 9100
