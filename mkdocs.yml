site_name: mpflow
theme: { name: readthedocs }
use_directory_urls: false
exclude_docs: tools/
hooks: [docs/tools/reference.py]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
nav:
  - Use:
      - index.md
      - data.md
      - report.md
      - limits.md
      - cohorts.md
  - What is inferred:
      - registration.md
      - noise-and-profiles.md
      - kspace.md
  - Change the method:
      - recipes.md
      - reference.md
      - samplers.md
      - guidance.md
      - training.md
      - plugins.md
      - adapters.md
      - evaluate.md
  - Evidence:
      - method.md
      - speed.md
      - study.md
      - study/results.md
  - Contribute:
      - architecture.md
