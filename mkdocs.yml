site_name: coil2coil
site_description: Remove noise from MR images
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - How to:
      - denoise.md
      - dicom.md
      - bids.md
      - formats.md
      - series.md
      - report.md
      - python.md
      - pipeline.md
      - serve.md
      - raw-data.md
      - training.md
      - repeats.md
  - Evidence:
      - model-card.md
      - performance.md
      - paper.md
  - Reference:
      - method.md
      - baselines.md
      - model-file.md
      - architecture.md
