# muster's config. Every section is optional; `muster check` finds mistakes.
# A value written as a dollar sign and {NAME} comes from the environment.

port: 8000
# Use 0.0.0.0 to accept other machines, with tls or behind a proxy that has it.
listen: 127.0.0.1
# The embedded store, its encryption key, the admin token and logs. A relative
# path starts from this file's folder.
dataDir: ./data

## The address that links in Slack lead to.
# publicURL: https://muster.example.org

# tls: {cert: /etc/muster/cert.pem, key: /etc/muster/key.pem}

## HTTP Basic and the console. API tokens work without it.
# login: {username: admin, password: "${MUSTER_PASSWORD}"}

## MongoDB in place of the embedded store. Replicas share it, and one encryptionKey.
# database:
#   databaseType: mongodb
#   connPath: mongodb://db.example.org:27017
#   basename: muster
# encryptionKey: "${MUSTER_ENCRYPTION_KEY}"

## `muster slack manifest` prints the app to create.
# slack:
#   botToken: "${SLACK_BOT_TOKEN}"
#   appToken: "${SLACK_APP_TOKEN}"   # Socket Mode, which needs no public address
#   channel: C0123456789             # for runs that did not start in Slack

## A Slack user who is not listed can do nothing.
# access:
#   - {role: admin, slackUsers: [U012AB3CD]}
#   - {role: operator, slackGroups: [S0614TZR7], groups: [gpu]}

## With this section, nodes that join a pool become minions of this master.
# salt:
#   master: salt.example.org         # as the nodes reach it
#   api: {url: "https://salt.example.org:8000", username: muster, password: "${SALT_PASSWORD}", eauth: pam}

# clusters:
#   main:
#     controller: ctl                # a stored host; Slurm commands run there

# pools:
#   gpu:
#     cluster: main
#     group: gpu                     # the hosts this pool may use
#     partition: batch
#     features: [gpu]
#     max: 16

## Stored tasks that a push or the clock starts.
# gitlab: {secret: "${GITLAB_HOOK_SECRET}"}
# hooks:
#   - {provider: gitlab, project: infra/site, branches: [main], task: deploy}
# schedules:
#   - {name: nightly, cron: "30 2 * * *", timezone: Europe/Berlin, task: patch}
