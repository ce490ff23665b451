version: "2"

run:
  build-tags: [mtest, mutation]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        # It takes over SIGINT and SIGTERM on import.
        well:
          files: ["$all", "!**/internal/daemon/*.go"]
          deny:
            - pkg: github.com/cybozu-go/well
              desc: only internal/daemon may import it
        decide-is-pure:
          files: ["**/op/**/*.go", "**/op/*.go", "!$test"]
          deny:
            - pkg: os
              desc: deciding does no I/O
            - pkg: github.com/slipway-k8s/slipway/internal/store$
              desc: steps reach the store through plan.World
            - pkg: github.com/slipway-k8s/slipway/server
              desc: the controller imports op, not the reverse
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
