site_name: Onceward
site_description: Conversational agents that act for people. An approved action runs at most once.

theme:
  name: material
  font: false  # the site loads nothing from another host
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

hooks: [scripts/site_hooks.py]
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_overloads: false
            show_bases: false
            members_order: source
            filters: ["!^_", "!^model_", "!^internal$"]
            inherited_members: true
            separate_signature: true
            show_signature_annotations: true
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}

nav:
  - Home: index.md
  - Start: [tutorial.md, installing.md, guarantees.md, comparison.md]
  - Build an assistant:
      - apps.md
      - config.md
      - runtime.md
      - models.md
      - tools.md
      - memory.md
      - orchestration.md
      - features.md
      - policies.md
      - scenarios.md
  - Make actions safe: [guards.md, rules.md, customer-service.md, finishing-later.md, sagas.md]
  - Keep what you have: [frameworks.md, gateway.md, workflows.md, ledger.md]
  - Deploy and operate:
      - serving.md
      - access.md
      - widget.md
      - streams.md
      - console.md
      - hosting.md
      - production.md
      - audit.md
      - observability.md
  - Reference:
      - reference/python.md
      - reference/config.md
      - reference/commands.md
      - reference/routes.md
      - reference/errors.md
      - glossary.md
      - performance.md
  - Go further: [core.md, plugins.md, compatibility.md, development.md]
