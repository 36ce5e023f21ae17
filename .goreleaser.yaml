version: 2
project_name: sluice

builds:
  - main: ./cmd/connect
    binary: connect
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/sluice/sluice/cli.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    name_template: "sluice_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    files: [LICENSE, "*.md", config, deploy, docs, examples]

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  draft: true
  footer: See [CHANGELOG.md](https://github.com/sluice/sluice/blob/{{ .Tag }}/CHANGELOG.md).
