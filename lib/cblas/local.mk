lib_LTLIBRARIES += libclinfer-cblas.la
libclinfer_cblas_la_SOURCES = lib/cblas/entry.c lib/cblas/product.h
libclinfer_cblas_la_SOURCES += lib/cblas/offload.c lib/cblas/offload.h
libclinfer_cblas_la_SOURCES += lib/cblas/system.c lib/cblas/system.h
# libclinfer is hidden from libtool, which would relink this library in the build folder at every
# install, under whatever is using it. $ORIGIN finds libclinfer both here and once installed.
libclinfer_cblas_la_LDFLAGS = -version-info 0:0:0 -no-undefined -Wl,-z,nodelete \
	-Wl,-rpath,'$$ORIGIN' -Wl,--version-script=$(srcdir)/lib/cblas/libclinfer-cblas.map \
	-Wl,.libs/libclinfer.so
EXTRA_libclinfer_cblas_la_DEPENDENCIES = libclinfer.la lib/cblas/libclinfer-cblas.map
EXTRA_DIST += lib/cblas/libclinfer-cblas.map
