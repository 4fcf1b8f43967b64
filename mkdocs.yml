site_name: ipusim
site_description: A cycle-accurate simulator of the Graphcore IPU
use_directory_urls: false  # so that the site also opens from a folder
exclude_docs: _plugins/
hooks: [docs/_plugins/navigation.py]  # the navigation comes from docs/index.md

theme:
  name: material
  font: false  # the site loads nothing from the network
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/_plugins/docstrings.py]
            docstring_style: null
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
