# What the nightly workflow verifies on GitHub's own runners. Each night locks that day's image.
version: 1
policy: nightly
classes:
  python-offline-small:
    image: python:3.13-slim
    smoke:
      - [python3, -c, "print(6*7)"]
