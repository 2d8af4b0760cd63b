# CLINFER_OPTIONAL_FILES(NAME, VARIABLE, PKG-CONFIG MODULE, FEATURE, DEBIAN PACKAGE)
# Adds --without-NAME, HAVE_VARIABLE for automake, and a line of the summary.
AC_DEFUN([CLINFER_OPTIONAL_FILES], [
  AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [build without $4])], [], [with_$1=check])
  have_$1=no
  AS_IF([test "$with_$1" != no], [PKG_CHECK_MODULES([$2], [$3], [have_$1=yes], [:])])
  AS_IF([test "$have_$1" = yes],
    [clinfer_state=yes],
    [test "$with_$1" = yes], [AC_MSG_ERROR([--with-$1 needs $3 (Debian: $5)])],
    [clinfer_state="no, needs $3 (Debian: $5)"])
  AM_CONDITIONAL([HAVE_$2], [test "$have_$1" = yes])
  clinfer_summary="$clinfer_summary
  $4: $clinfer_state"
])

# The same, with HAVE_VARIABLE for C too.
AC_DEFUN([CLINFER_OPTIONAL], [
  CLINFER_OPTIONAL_FILES($@)
  AS_IF([test "$have_$1" = yes], [AC_DEFINE([HAVE_$2], [1], [Define if $3 is available.])])
])

AC_DEFUN([CLINFER_SUMMARY], [AC_MSG_NOTICE([optional parts:$clinfer_summary])])
