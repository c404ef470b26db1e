# The config in the container image, for Compose and Fly.io. Add your own sections below, and
# keep secrets in the environment. All state is in MongoDB, so any number of replicas can run.
listen: 0.0.0.0
port: 8000
dataDir: /var/lib/muster
encryptionKey: "${MUSTER_ENCRYPTION_KEY}"
database:
  databaseType: mongodb
  connPath: "${MUSTER_MONGODB_URI}"
login: {username: admin, password: "${MUSTER_PASSWORD}"}
log: {format: json}
