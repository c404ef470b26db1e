# muster with MongoDB on one machine. The three secrets go in deploy/.env; see docs/deployment.md.
name: muster

services:
  muster:
    build: ..
    image: muster
    restart: unless-stopped
    init: true
    stop_grace_period: 30s
    # On loopback only, since this is plain HTTP. Put a TLS proxy in front.
    ports: ["127.0.0.1:8000:8000"]
    networks: [default, database]
    environment:
      MUSTER_MONGODB_URI: mongodb://muster:${MONGODB_PASSWORD:?set it in deploy/.env}@mongodb:27017
      MUSTER_ENCRYPTION_KEY: ${MUSTER_ENCRYPTION_KEY:?set it in deploy/.env}
      MUSTER_PASSWORD: ${MUSTER_PASSWORD:?set it in deploy/.env}
    volumes:
      - ./muster.yaml:/etc/muster/muster.yaml:ro
      - muster:/var/lib/muster
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      mongodb: {condition: service_healthy}

  mongodb:
    image: docker.io/library/mongo:8
    restart: unless-stopped
    networks: [database]
    environment:
      MONGO_INITDB_ROOT_USERNAME: muster
      MONGO_INITDB_ROOT_PASSWORD: ${MONGODB_PASSWORD:?set it in deploy/.env}
    volumes: ["mongodb:/data/db"]
    healthcheck:
      # By name, since the server that sets up a new volume listens on loopback only.
      test: [CMD, mongosh, --quiet, --host, mongodb, --eval, "db.runCommand({ping: 1})"]
      interval: 10s
      start_period: 60s

networks:
  database: {internal: true}

volumes:
  muster:
  mongodb:
