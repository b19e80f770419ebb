version: "2"

run:
  build-tags: [live, cluster, soak, vm, bench]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - gocyclo
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # The layers of docs/architecture.md. Of this module, each may import only itself and what its rule allows.
    depguard:
      rules:
        support:
          files: ["${base-path}/internal/support/**", "!$test"]
          list-mode: lax
          deny: &ours [{pkg: github.com/sandvet/sandvet, desc: "imports point up the table in docs/architecture.md"}]
          allow: [&support github.com/sandvet/sandvet/internal/support]
        verdict:
          files: ["${base-path}/internal/verdict/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support,
            &verdict github.com/sandvet/sandvet/internal/verdict]
        document:
          files: ["${base-path}/internal/document/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support, *verdict,
            &document github.com/sandvet/sandvet/internal/document]
        guest:
          files: ["${base-path}/internal/guest/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support, *verdict, *document,
            &guest github.com/sandvet/sandvet/internal/guest]
        spec:
          files: ["${base-path}/internal/spec/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support, *verdict, *document, *guest,
            &spec github.com/sandvet/sandvet/internal/spec]
        check:
          files: ["${base-path}/internal/check/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support, *verdict, *document, *guest, *spec,
            &check github.com/sandvet/sandvet/internal/check]
        format:
          files: ["${base-path}/internal/format/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support, *verdict, *document, *guest, *spec, *check,
            &format github.com/sandvet/sandvet/internal/format]
        profile:
          files: ["${base-path}/internal/profile/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support, *verdict, *document, *guest, *spec, *check, *format,
            &profile github.com/sandvet/sandvet/internal/profile]
        host:
          files: ["${base-path}/internal/host/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support, *verdict, *document, *guest, *spec, *check, *format, *profile,
            &host github.com/sandvet/sandvet/internal/host]
        engine:
          files: ["${base-path}/internal/engine/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support, *verdict, *document, *guest, *spec, *check, *format, *profile, *host,
            &engine github.com/sandvet/sandvet/internal/engine]
        fixtures:
          # Fixtures know the interface, and no engine.
          files: ["${base-path}/fixtures/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support, *verdict, *document, *guest, *spec, *check, *format, *profile, *host,
            &fixtures github.com/sandvet/sandvet/fixtures,
            github.com/sandvet/sandvet/internal/engine$,
            github.com/sandvet/sandvet/internal/engine/supervisor]
        report:
          files: ["${base-path}/internal/report/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support, *verdict, *document, *guest, *spec, *check, *format, *profile, *host, *fixtures,
            &report github.com/sandvet/sandvet/internal/report]
        project:
          files: ["${base-path}/internal/project/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support, *verdict, *document, *guest, *spec, *check, *format, *profile, *host, *engine, *fixtures,
            *report, &project github.com/sandvet/sandvet/internal/project]
        prove:
          files: ["${base-path}/internal/prove/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow: [*support, *verdict, *document, *guest, *spec, *check, *format, *profile, *host, *engine, *fixtures,
            *report, *project]
        verify:
          # It goes one way for every engine, so it knows the interface and the list of names, and no engine.
          files: ["${base-path}/internal/command/verify/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/sandvet/sandvet/internal/engine/, desc: "put what is about one engine in package prove"}]
          allow: [github.com/sandvet/sandvet/internal/engine/engines]
        commands:
          files: ["${base-path}/{internal/command,cmd,gen,suites}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/sandvet/sandvet/internal/test, desc: "only tests may use it"}
            - {pkg: github.com/sandvet/sandvet/internal/engine/fake, desc: "it starts no sandbox, so only tests may use it"}
    gocritic:
      enabled-checks: [ruleguard]
      settings:
        ruleguard:
          rules: "${base-path}/internal/test/lint/rules.go"
          failOn: all
    lll:
      line-length: 120
      tab-width: 4
    gocyclo:
      min-complexity: 20
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: disable
    presets: [std-error-handling]

formatters:
  enable: [gofmt, gci]
  settings:
    gci:
      sections: [standard, default, localmodule]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
