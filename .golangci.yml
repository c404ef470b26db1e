version: "2"

run:
  build-tags: [bench]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - godox
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [std-error-handling]

  settings:
    staticcheck:
      # Errors that users see are whole sentences, so ST1005 is off.
      checks: [all, -ST1000, -ST1003, -ST1005, -QF1001, -QF1008]
    modernize:
      # Short messages and scripts read better with +=.
      disable: [stringsbuilder]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: error-return
        - name: error-naming
        - name: indent-error-flow
        - name: receiver-naming
        - name: time-equal
        - name: unreachable-code

    # Imports run one way. Each rule names the packages that may import a layer, so a new package
    # starts at the bottom.
    depguard:
      rules:
        product:
          files: ["!$test", "!${base-path}/{internal/lab,e2e,bench,store/docdb/docdbtest}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/lab, desc: the lab and its doubles stay out of the product}
            - {pkg: testing$, desc: test code stays out of the product}
        command-line:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/cli, desc: only main imports the command line}
        wiring:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd}/**", "!${base-path}/internal/cli/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/server, desc: only the command line imports the wiring}
        front-ends:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd,handlers}/**", "!${base-path}/internal/{cli,server}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/handlers, desc: front ends call ops and nothing below calls them}
            - {pkg: github.com/muster-ops/muster/bot, desc: front ends call ops and nothing below calls them}
            - {pkg: github.com/muster-ops/muster/internal/api, desc: front ends call ops and nothing below calls them}
        ops:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd,handlers,bot}/**", "!${base-path}/internal/{cli,server,api}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/ops, desc: only front ends call ops}
        stages:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd}/**", "!${base-path}/internal/{cli,server,ops}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/runner/stages, desc: the engine knows no stage kind or built-in task}
            - {pkg: github.com/muster-ops/muster/templates, desc: the engine knows no stage kind or built-in task}
        engine:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd,runner}/**", "!${base-path}/internal/{cli,server,ops}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/runner$, desc: what the engine builds on knows nothing of it}
        cluster:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd,runner/stages}/**", "!${base-path}/internal/{cli,server,ops}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/cluster, desc: only stages and ops change a cluster}
        fleet:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd,runner}/**", "!${base-path}/internal/{cli,server,ops,cluster}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/fleet, desc: fleet builds on the store and on SSH}
        runs:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd,handlers,bot,runner,templates}/**", "!${base-path}/internal/{cli,server,ops,gslave}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/task, desc: records and adapters know nothing of how runs work}
            - {pkg: github.com/muster-ops/muster/internal/progress, desc: records and adapters know nothing of how runs work}
        store:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd,handlers,bot,runner}/**", "!${base-path}/internal/{cli,server,api,ops,cluster,fleet,progress,gslave,facts}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/store$, desc: adapters and small packages know no record}
        docdb:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd,store}/**", "!${base-path}/internal/{server,ops,gslave}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/store/docdb, desc: records are reached through the store}
        config:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd,handlers,bot,runner/stages,store}/**", "!${base-path}/internal/{cli,server,ops,cluster,githook}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/config, desc: adapters take their own options}
        adapters:
          files: ["!$test", "!${base-path}/{e2e,bench,internal/lab,cmd,handlers,bot,runner,store}/**", "!${base-path}/internal/{cli,server,ops,cluster,fleet,ansible}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/remote, desc: adapters do not build on each other}
            - {pkg: github.com/muster-ops/muster/internal/salt, desc: adapters do not build on each other}
            - {pkg: github.com/muster-ops/muster/internal/slurm, desc: adapters do not build on each other}
            - {pkg: github.com/muster-ops/muster/internal/kube, desc: adapters do not build on each other}
            - {pkg: github.com/muster-ops/muster/internal/gitlab, desc: adapters do not build on each other}
            - {pkg: github.com/muster-ops/muster/internal/node, desc: adapters do not build on each other}
