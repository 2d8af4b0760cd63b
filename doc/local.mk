dist_doc_DATA += doc/building.md doc/cli.md
