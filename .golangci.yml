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

    # Imports run one way:
    # cmd > cli, server > handlers, bot > ops > stages, templates > runner > fleet, progress, task > store > docdb.
    depguard:
      rules:
        product:
          files: ["!$test", "!**/internal/lab/**", "!**/e2e/**", "!**/bench/**", "!**/*test/*.go"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/lab, desc: the lab and its doubles stay out of the product}
            - {pkg: testing$, desc: test code stays out of the product}
        below-wiring:
          files: ["!$test", "!**/cmd/**", "!**/internal/cli/**", "!**/internal/server/**", "!**/internal/lab/**", "!**/e2e/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/cli, desc: only cmd imports the command line}
            - {pkg: github.com/muster-ops/muster/internal/server, desc: only the command line imports the wiring}
        below-front-ends:
          files: ["!$test", "**/internal/ops/**", "**/runner/**", "**/templates/**", "**/store/**", "**/internal/{fleet,progress,task,cluster}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/handlers, desc: front ends call ops and nothing calls them}
            - {pkg: github.com/muster-ops/muster/bot, desc: front ends call ops and nothing calls them}
            - {pkg: github.com/muster-ops/muster/internal/api, desc: front ends call ops and nothing calls them}
        below-ops:
          files: ["!$test", "**/runner/**", "**/templates/**", "**/store/**", "**/internal/{fleet,progress,task,cluster}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/ops, desc: ops calls the engine and not the reverse}
        engine:
          files: ["!$test", "**/runner/*.go"]
          deny:
            - {pkg: github.com/muster-ops/muster/runner/stages, desc: the engine knows no stage kind}
            - {pkg: github.com/muster-ops/muster/templates, desc: the engine knows no built-in task}
        below-engine:
          files: ["!$test", "**/store/**", "**/internal/{fleet,progress,task}/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/runner, desc: the engine builds on these packages}
            - {pkg: github.com/muster-ops/muster/templates, desc: built-in tasks build on these packages}
        store:
          files: ["!$test", "**/store/**"]
          deny:
            - {pkg: github.com/muster-ops/muster/internal/fleet, desc: fleet builds on the store}
            - {pkg: github.com/muster-ops/muster/internal/progress, desc: progress builds on the store}
        docdb:
          files: ["!$test", "**/store/docdb/*.go"]
          deny:
            - {pkg: github.com/muster-ops/muster/store$, desc: the engines know no record}
        adapters:
          files: ["!$test", "**/internal/{remote,salt,slurm,kube,gitlab}/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/muster-ops/muster/, desc: adapters import only small leaf packages}
          allow:
            - github.com/muster-ops/muster/internal/hostlist
            - github.com/muster-ops/muster/internal/refusal
            - github.com/muster-ops/muster/internal/share
            - github.com/muster-ops/muster/internal/shell
            - github.com/muster-ops/muster/internal/suggest
