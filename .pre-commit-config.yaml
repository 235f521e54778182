# The quick checks of .ci/run, with the same programs. CONTRIBUTING.md says how to get them.
repos:
  - repo: local
    hooks:
      - id: clang-format
        name: clang-format
        entry: clang-format-19 -i
        language: system
        files: \.(cpp|hpp|c|h|cu|cuh|hip)$
      - id: ruff
        name: ruff
        entry: build/env/bin/python -m ruff check --fix
        language: system
        files: \.pyi?$
      - id: ruff-format
        name: ruff format
        entry: build/env/bin/python -m ruff format
        language: system
        files: \.pyi?$
      - id: shellcheck
        name: shellcheck
        entry: shellcheck
        language: system
        types: [shell]
