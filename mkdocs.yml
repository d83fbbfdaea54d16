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
  - tutorial.md
  - Guides:
      - guide-environment.md
      - guide-training-loop.md
      - guide-data-set.md
      - guide-robot.md
      - guide-tf-agents.md
  - Reference:
      - specs.md
      - kinds.md
      - names.md
      - sampling.md
      - validation.md
      - batches.md
      - networks.md
      - buffers.md
      - summaries.md
      - datasets.md
      - data-formats.md
      - stats.md
      - inspecting.md
      - file-format.md
      - command-line.md
      - frameworks.md
      - other-libraries.md
      - tf-agents.md
      - api.md
  - changelog.md
  - Internals:
      - performance.md
      - stream.md
      - kernels.md
      - architecture.md
