site_name: specnest
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            heading_level: 2
nav:
  - index.md
  - specs.md
  - sampling.md
  - stream.md
  - validation.md
  - batches.md
  - frameworks.md
  - other-libraries.md
  - tf-agents.md
  - file-format.md
  - inspecting.md
  - command-line.md
  - performance.md
  - architecture.md
  - api.md
