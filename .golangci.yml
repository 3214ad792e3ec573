version: "2"

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - misspell
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        # A program that imports ops links nothing of the services or their dependencies.
        core:
          list-mode: strict
          files:
            - "${config-path}/ops/**"
            - "${config-path}/idl/**"
            - "${config-path}/codegen/**"
            - "${config-path}/transport/**"
            - "!$test"
          allow:
            - $gostd
            - github.com/beevik/etree
            - github.com/opscast/opscast/codegen
            - github.com/opscast/opscast/idl
            - github.com/opscast/opscast/internal/bell
            - github.com/opscast/opscast/internal/layout
            - github.com/opscast/opscast/internal/stamps
            - github.com/opscast/opscast/internal/suggest
            - github.com/opscast/opscast/ops
            - github.com/opscast/opscast/transport
            - github.com/vmihailenco/msgpack/v5
            - golang.org/x/
  exclusions:
    rules:
      # Not the std-error-handling preset: it also excuses Flush, which reports a failed send.
      - linters: [errcheck]
        text: 'Error return value of .(.*Close|fmt\.Fprint(f|ln)?|os\.Remove(All)?). is not checked'

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
