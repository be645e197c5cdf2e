site_name: ctc-op
site_dir: build/site
use_directory_urls: false # so that the pages open from a folder, with no server
theme:
  name: readthedocs
  highlightjs: false
hooks: [tools/docs_links.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_overloads: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]

nav:
  - Contents: index.md
  - Installing: install.md
  - Train:
      - pytorch.md
      - jax.md
      - keras.md
      - paddle.md
      - numpy.md
      - label-graphs.md
      - training.md
      - pytorch-linear.md
      - fine-tuning.md
  - Decode:
      - vocabularies.md
      - decoding.md
      - language-models.md
      - pyctcdecode.md
      - scoring.md
  - Align:
      - alignment.md
      - text-alignment.md
      - subtitles.md
      - recordings.md
  - The graph op:
      - graph.md
      - kernels.md
      - c-interface.md
  - Guarantees and figures:
      - inputs.md
      - gpu.md
      - performance.md
  - API reference:
      - reference/loss.md
      - reference/torch.md
      - reference/decoding.md
      - reference/alignment.md
      - reference/speech.md
      - reference/graph.md
  - For maintainers:
      - architecture.md
      - maintainers/gpu.md
      - maintainers/wheels.md
