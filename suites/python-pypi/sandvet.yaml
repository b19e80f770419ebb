# An example: Python jobs that install packages, and reach nothing else.
# The registry does not exist. To use this, copy it, name your own image, and run `sandvet lock`.
version: 1
policy: 2026-12-r1
classes:
  python-pypi:
    image: registry.example/agent-runner:1.4
    network:
      allow: ["pypi.org:443", "files.pythonhosted.org:443"]
      bytes: 200MiB
    smoke:
      - [python3, -m, pip, --version]
