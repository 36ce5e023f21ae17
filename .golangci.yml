version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nilerr
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      # The layers of docs/architecture.md, from the lowest up. The longer of two matching prefixes wins.
      rules:
        basics:
          list-mode: lax
          files:
            - "${base-path}/internal/{appendfile,charset,failure,heap,jsonscan,jsontree,jsonwrite,mapping,preflight,secret,specs,tablefilter,timetext,change}/**"
            - "!$test"
          allow:
            - github.com/sluice/sluice/internal/appendfile
            - github.com/sluice/sluice/internal/change
            - github.com/sluice/sluice/internal/charset
            - github.com/sluice/sluice/internal/failure
            - github.com/sluice/sluice/internal/jsonscan
            - github.com/sluice/sluice/internal/jsontree
            - github.com/sluice/sluice/internal/jsonwrite
            - github.com/sluice/sluice/internal/mapping
            - github.com/sluice/sluice/internal/preflight
            - github.com/sluice/sluice/internal/secret
            - github.com/sluice/sluice/internal/specs
            - github.com/sluice/sluice/internal/tablefilter
            - github.com/sluice/sluice/internal/timetext
          deny:
            - pkg: github.com/sluice/sluice
              desc: imports point down; see docs/architecture.md
            - pkg: github.com/redpanda-data/benthos
              desc: this layer works without Benthos
        core:
          list-mode: lax
          files:
            - "${base-path}/internal/{lane,mysql,standby,status}/**"
            - "!$test"
          allow:
            - github.com/sluice/sluice/internal/appendfile
            - github.com/sluice/sluice/internal/charset
            - github.com/sluice/sluice/internal/failure
            - github.com/sluice/sluice/internal/jsonscan
            - github.com/sluice/sluice/internal/jsontree
            - github.com/sluice/sluice/internal/jsonwrite
            - github.com/sluice/sluice/internal/mapping
            - github.com/sluice/sluice/internal/preflight
            - github.com/sluice/sluice/internal/secret
            - github.com/sluice/sluice/internal/specs
            - github.com/sluice/sluice/internal/tablefilter
            - github.com/sluice/sluice/internal/timetext
            - github.com/sluice/sluice/internal/change
            - github.com/sluice/sluice/internal/lane
            - github.com/sluice/sluice/internal/mysql
            - github.com/sluice/sluice/internal/standby
          deny:
            - pkg: github.com/sluice/sluice
              desc: imports point down; see docs/architecture.md
            - pkg: github.com/redpanda-data/benthos
              desc: this layer works without Benthos
        services:
          list-mode: lax
          files:
            - "${base-path}/internal/{checkpoint,configtext,engine,fields,httpclient,kafkaclient,mapper,point,redisclient,safety}/**"
            - "!$test"
          deny:
            - pkg: github.com/sluice/sluice/internal/channel
              desc: imports point down; see docs/architecture.md
            - pkg: github.com/sluice/sluice/internal/gate
              desc: imports point down; see docs/architecture.md
            - pkg: github.com/sluice/sluice/internal/handler
              desc: imports point down; see docs/architecture.md
            - pkg: github.com/sluice/sluice/internal/message
              desc: imports point down; see docs/architecture.md
            - pkg: github.com/sluice/sluice/internal/metrics
              desc: imports point down; see docs/architecture.md
            - pkg: github.com/sluice/sluice/internal/plugin
              desc: imports point down; see docs/architecture.md
            - pkg: github.com/sluice/sluice/internal/rowsink
              desc: imports point down; see docs/architecture.md
        shared:
          list-mode: lax
          files:
            - "${base-path}/internal/**"
            - "${base-path}/cli/**"
            - "!${base-path}/internal/testkit/**"
            - "!$test"
          allow:
            - github.com/sluice/sluice/internal/
          deny:
            - pkg: github.com/sluice/sluice
              desc: shared code and the command know no plugin
        input_canal:
          list-mode: lax
          files:
            - "${base-path}/input_canal/**"
            - "!$test"
          allow:
            - github.com/sluice/sluice/internal/
            - github.com/sluice/sluice/input_canal/
          deny:
            - pkg: github.com/sluice/sluice
              desc: plugins never import each other
        input_dts:
          list-mode: lax
          files:
            - "${base-path}/input_dts/**"
            - "!$test"
          allow:
            - github.com/sluice/sluice/internal/
            - github.com/sluice/sluice/input_dts/
          deny:
            - pkg: github.com/sluice/sluice
              desc: plugins never import each other
        processor_eventfilter:
          list-mode: lax
          files:
            - "${base-path}/processor_eventfilter/**"
            - "!$test"
          allow:
            - github.com/sluice/sluice/internal/
            - github.com/sluice/sluice/processor_eventfilter/
          deny:
            - pkg: github.com/sluice/sluice
              desc: plugins never import each other
        plugins:
          list-mode: lax
          files:
            - "${base-path}/{input,processor,output,cache}_*/**"
            - "!${base-path}/{input_canal,input_dts,processor_eventfilter}/**"
            - "!$test"
          allow:
            - github.com/sluice/sluice/internal/
          deny:
            - pkg: github.com/sluice/sluice
              desc: plugins never import each other
        product:
          list-mode: lax
          files:
            - "$all"
            - "!$test"
            - "!${base-path}/internal/testkit/**"
            - "!${base-path}/tests/**"
          deny:
            - pkg: github.com/sluice/sluice/internal/testkit
              desc: it is for tests
            - pkg: github.com/redpanda-data/connect
              desc: its licence does not allow it
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/sluice/sluice
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
