# The manual's site, for Zensical. `make docs` builds it from what tools/manual gathers.
site_name: turnkeep
site_description: A Python engine for AI agents that survive crashes and wait for approval.
docs_dir: build/pages
site_dir: build/site

theme:
  font: false # The reader's own fonts, and none from another host.
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site.css]

validation:
  invalid_links: true
  invalid_link_anchors: true

markdown_extensions:
  - tables
  - toc:
      permalink: true
      # GitHub's anchors, so that a link works in both places or in neither.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [tools/manual/signatures.py]
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

# The README's tables list the same pages, in the same groups.
nav:
  - Start:
      - Home: index.md
      - Overview: overview.md
      - Tutorial: tutorial.md
      - Comparison: comparison.md
  - Guides:
      - agents.md
      - app-code.md
      - models.md
      - toolsets.md
      - approvals.md
      - guards.md
      - client.md
      - control.md
      - flows.md
      - schedules.md
      - long-sessions.md
      - testing.md
      - web.md
      - ag-ui.md
      - transcripts.md
      - git.md
      - temporal.md
      - recipes.md
  - Operating:
      - servers.md
      - operations.md
      - server.md
      - database.md
      - tenants.md
      - telemetry.md
      - performance.md
  - Reference:
      - reference.md
      - cli.md
      - guarantees.md
      - architecture.md
      - contributing.md
      - Python API:
          - api/turnkeep.md
          - api/turnkeep.blocking.md
          - api/turnkeep.orchestration.md
          - api/turnkeep.server.md
          - api/turnkeep.testing.md
          - api/turnkeep.workers.md
          - api/reached.md
