# This is for the examples' suites. Each is a module of its own, and gets the linters that a user's would by default.
version: "2"

linters:
  exclusions:
    generated: disable

formatters:
  enable: [gofmt]
  exclusions:
    generated: disable
