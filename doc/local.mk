dist_doc_DATA += doc/building.md doc/cli.md
dist_doc_DATA += doc/models.md
dist_doc_DATA += doc/onnx.md
dist_doc_DATA += doc/devices.md doc/policy.yaml
dist_doc_DATA += doc/text.md
dist_doc_DATA += doc/speech.md
dist_doc_DATA += doc/cpu.md doc/encoders.md doc/speak.md
dist_doc_DATA += doc/troubleshooting.md
dist_doc_DATA += doc/architecture.md
dist_doc_DATA += doc/tuning.md
dist_doc_DATA += doc/performance.md doc/amd.md
dist_doc_DATA += doc/library.md doc/limits.md

examplesdir = $(docdir)/examples
dist_examples_DATA = doc/examples/gemm.c doc/examples/kernel.c doc/examples/generate.c

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = doc/completion/clinfer

include doc/man/local.mk
dist_doc_DATA += doc/server.md
deploydir = $(docdir)/deploy
dist_deploy_DATA = doc/deploy/clinfer.service doc/deploy/nginx.conf
dist_deploy_DATA += doc/deploy/Containerfile doc/deploy/compose.yaml
EXTRA_DIST += .dockerignore
