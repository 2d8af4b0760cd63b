KERNEL_FILES =
KERNEL_FILES += kernels/attention.cl
KERNEL_FILES += kernels/attention_merge.cl
KERNEL_FILES += kernels/attention_tiles.cl
KERNEL_FILES += kernels/cache.cl
KERNEL_FILES += kernels/common.cl
KERNEL_FILES += kernels/conv.cl
KERNEL_FILES += kernels/dot.cl
KERNEL_FILES += kernels/elementwise.cl
KERNEL_FILES += kernels/epilogue.cl
KERNEL_FILES += kernels/experts.cl
KERNEL_FILES += kernels/finish.cl
KERNEL_FILES += kernels/gather.cl
KERNEL_FILES += kernels/gauges.cl
KERNEL_FILES += kernels/gemm.cl
KERNEL_FILES += kernels/heads.cl
KERNEL_FILES += kernels/lines.cl
KERNEL_FILES += kernels/map.cl
KERNEL_FILES += kernels/matmul.cl
KERNEL_FILES += kernels/matvec.cl
KERNEL_FILES += kernels/move.cl
KERNEL_FILES += kernels/norm.cl
KERNEL_FILES += kernels/plain.cl
KERNEL_FILES += kernels/quantise.cl
KERNEL_FILES += kernels/random.cl
KERNEL_FILES += kernels/scores.cl
KERNEL_FILES += kernels/tiles.cl
KERNEL_FILES += kernels/weights.cl
KERNEL_FILES += kernels/windows.cl
EXTRA_DIST += $(KERNEL_FILES) kernels/embed.sh
BUILT_SOURCES += kernels/sources.inc
CLEANFILES += kernels/sources.inc

kernels/sources.inc: $(KERNEL_FILES) kernels/embed.sh
	$(AM_V_GEN)$(MKDIR_P) kernels && \
	(cd $(srcdir) && $(SHELL) kernels/embed.sh $(KERNEL_FILES)) >$@.tmp && mv $@.tmp $@

# BUILT_SOURCES serves only `all`, `check` and `install`.
lib/backend/opencl/program.lo: kernels/sources.inc
