site_name: coil2coil
site_description: Remove noise from MR images
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.snippets: # the worked examples show the scripts that the tests run
      base_path: examples
      check_paths: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Start:
      - start/install.md
      - start/structural-scan.md
      - start/diffusion-to-fa.md
      - start/fine-tuning.md
  - How to:
      - how-to/bids.md
      - how-to/dicom.md
      - how-to/series.md
      - how-to/report.md
      - how-to/strength.md
      - how-to/python.md
      - how-to/pipeline.md
      - how-to/serve.md
      - how-to/raw-data.md
      - how-to/training.md
      - how-to/repeats.md
      - how-to/benchmarks.md
  - Concepts:
      - concepts/model-card.md
      - concepts/method.md
      - concepts/joint-denoising.md
      - concepts/reconstruction.md
      - concepts/paper.md
      - concepts/architecture.md
  - Reference:
      - reference/denoise.md
      - reference/summary.md
      - reference/api.md
      - reference/image-formats.md
      - reference/dicom-objects.md
      - reference/dicom-node.md
      - reference/raw-formats.md
      - reference/baselines.md
      - reference/model-file.md
      - reference/results.md
      - reference/reconstruction-results.md
      - reference/performance.md
      - reference/glossary.md
