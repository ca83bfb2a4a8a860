site_name: mpflow
theme: { name: readthedocs }
use_directory_urls: false
exclude_docs: tools/
hooks: [docs/tools/reference.py]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
nav:
  - Using mpflow:
      - index.md
      - visits.md
      - data.md
      - dicom.md
      - kspace.md
      - report.md
      - limits.md
      - cohorts.md
      - recipes.md
      - samplers.md
      - evaluate.md
      - speed.md
      - reference.md
  - How it works:
      - method.md
      - registration.md
      - noise-and-profiles.md
      - kspace-model.md
      - sampler-equations.md
      - guidance.md
      - study.md
      - study/results.md
      - cards/mpflow_flow.md
      - cards/mpflow_pamri.md
  - Extending mpflow:
      - training.md
      - adapters.md
      - plugins.md
      - architecture.md
