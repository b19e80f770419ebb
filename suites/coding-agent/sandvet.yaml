# An example: a coding agent that works on a repository, and gives each of its tools narrower rights.
# The registry does not exist. To use this, copy it, name your own image, with git and bubblewrap, and run `sandvet lock`.
version: 1
policy: 2026-12-r1
defaults:
  image: registry.example/coding-agent:2.0
  limits: {memory: 1GiB}
classes:
  coding-agent:
    userNamespaces: true
    smoke:
      - [git, --version]
    denials:
      - {id: no-shadow, run: [cat, /etc/shadow], lift: user, expect: {exit: 1, stderr: Permission denied}}
      - {id: no-new-repository, run: [git, init], lift: "tool:shell", expect: {stderr: Read-only file system}}
    tools:
      linter: {deny: [write, network], allowWrite: [/tmp], denyRead: [{path: /workspace/.env, optional: true}]}
      shell: {deny: [write, network], wrapper: [bwrap, --ro-bind, /, /, --dev, /dev, --unshare-all, --]}
