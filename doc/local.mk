dist_doc_DATA += doc/building.md doc/cli.md
dist_doc_DATA += doc/models.md
dist_doc_DATA += doc/devices.md doc/policy.yaml
dist_doc_DATA += doc/text.md
dist_doc_DATA += doc/cpu.md
dist_doc_DATA += doc/troubleshooting.md
dist_doc_DATA += doc/architecture.md
dist_doc_DATA += doc/tuning.md
