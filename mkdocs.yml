site_name: unbraid
site_description: Separate what a sample is from how it looks.
strict: true

nav:
  - Start: index.md
  - The ideas: ideas.md
  - Content and style in pictures and text:
      - Pictures and text: pictures.md
      - "Notebook: swaps": notebooks/swap-and-interpolate.md
      - For researchers: research.md
      - Writing a method: new-method.md
      - Methods: methods.md
      - Encoders for pictures: encoders.md
      - Unseen combinations: unseen-combinations.md
      - Swaps: swaps.md
      - The papers' experiments: papers.md
  - Data from several sites:
      - From a table to predictions: tutorial.md
      - Brain scans: brain-scans.md
      - From tiles to slides: tiles.md
      - Auditing your own model: model-audit.md
      - "Notebook: audit and mend": notebooks/audit-and-mend.md
      - The classifier and the audit: classifier.md
      - Adapting: adapting.md
      - Harmonising: harmonizing.md
      - Replicates and the run order: replicates.md
  - Reference:
      - Commands and settings: commands.md
      - Data: data.md
      - Microscopy, DICOM and omics: scientific-files.md
      - Scores: metrics.md
      - Runs and studies: runs.md
      - In Python: python.md
      - Python API: api.md
  - Measurements:
      - Results: results.md
      - Speed and memory: performance.md

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site
  navigation_depth: 3

hooks: [docs/notebooks/hook.py]
exclude_docs: "*.py*"

extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_toc_entry: false
            show_source: false
