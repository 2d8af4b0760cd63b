dist_man_MANS = doc/man/libclinfer.3 doc/man/libclinfer-cblas.3 doc/man/clinfer-policy.5 \
	doc/man/libclinfer-io.3
PAGE_MAKERS = doc/man/generate.sh doc/man/command.awk doc/man/clinfer.1.in
EXTRA_DIST += $(PAGE_MAKERS)
CLEANFILES += doc/man/*.1

# The commands' pages come from the program's --help, so a cross build has none.
if NATIVE_BUILD
noinst_DATA = doc/man/clinfer.1
doc/man/clinfer.1: clinfer$(EXEEXT) $(PAGE_MAKERS)
	$(AM_V_GEN)$(SHELL) $(srcdir)/doc/man/generate.sh ./clinfer$(EXEEXT) doc/man

install-data-local: doc/man/clinfer.1
	$(MKDIR_P) '$(DESTDIR)$(mandir)/man1'
	$(INSTALL_DATA) doc/man/*.1 '$(DESTDIR)$(mandir)/man1'

uninstall-local: doc/man/clinfer.1
	for page in doc/man/*.1; do rm -f '$(DESTDIR)$(mandir)/man1/'"$${page##*/}"; done
endif
