# CLINFER_CPU_LEVELS
# Decides which instruction sets get kernels. The program chooses among them at run time.
AC_DEFUN([CLINFER_CPU_LEVELS], [
  AC_REQUIRE([AC_CANONICAL_HOST])
  AM_CONDITIONAL([CPU_X86], [test "$host_cpu" = x86_64])
  AM_CONDITIONAL([CPU_ARM64], [test "$host_cpu" = aarch64])
])
