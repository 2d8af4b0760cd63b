lib_libcore_la_SOURCES += \
	lib/text/chat.h \
	lib/text/sampler.h \
	lib/text/stream.h \
	lib/text/tokenizer.h \
	lib/text/view.h
