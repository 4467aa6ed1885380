AC_INIT([backtrail], [0.2.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
m4_syscmd([scripts/list-sources >sources.am])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_REQUIRE_AUX_FILE([tap-driver.sh])

AC_PROG_CC
AC_PROG_AWK
AM_PROG_AR
AC_PROG_RANLIB
AC_CHECK_TOOL([OBJCOPY], [objcopy])
AC_CANONICAL_HOST
AC_C_BIGENDIAN([AC_MSG_ERROR([backtrail runs on little-endian machines only])])

# NEED_HEADER(header, Debian package)
AC_DEFUN([NEED_HEADER],
  [AC_CHECK_HEADER([$1], [], [AC_MSG_ERROR([$1 is missing: install $2])], [/**/])])
# NEED(header, library, function, Debian package)
AC_DEFUN([NEED], [
  NEED_HEADER([$1], [$4])
  AC_SEARCH_LIBS([$3], [$2], [], [AC_MSG_ERROR([lib$2 is missing: install $4])])])

NEED([pthread.h], [pthread], [pthread_create], [libc6-dev])
NEED([math.h], [m], [sqrt], [libc6-dev])
NEED([zlib.h], [z], [deflate], [zlib1g-dev])
NEED([libdeflate.h], [deflate], [libdeflate_alloc_compressor], [libdeflate-dev])
NEED([zstd.h], [zstd], [ZSTD_decompressStream], [libzstd-dev])
NEED([lzma.h], [lzma], [lzma_stream_decoder], [liblzma-dev])
NEED([seccomp.h], [seccomp], [seccomp_syscall_resolve_num_arch], [libseccomp-dev])
NEED([gelf.h], [elf], [elf_begin], [libelf-dev])
NEED([elfutils/libdw.h], [dw], [dwarf_begin_elf], [libdw-dev])
NEED([Zydis/Zydis.h], [Zydis], [ZydisDecoderDecodeInstruction], [libzydis-dev])
NEED([opencsd/c_api/opencsd_c_api.h], [opencsd_c_api], [ocsd_create_dcd_tree], [libopencsd-dev])
NEED([traceevent/event-parse.h], [traceevent], [tep_alloc], [libtraceevent-dev])
NEED([ini.h], [inih], [ini_parse_string], [libinih-dev])
NEED([libiberty/demangle.h], [iberty], [cplus_demangle], [libiberty-dev])

# These are loaded when first used (base/library.h), to keep start-up quick.
NEED_HEADER([capstone/capstone.h], [libcapstone-dev])
NEED_HEADER([archive.h], [libarchive-dev])
NEED_HEADER([microhttpd.h], [libmicrohttpd-dev])

AC_ARG_WITH([libipt],
  [AS_HELP_STRING([--without-libipt], [leave out the reference decoder for Intel PT])])
AS_IF([test "$with_libipt" != no],
  [AC_SEARCH_LIBS([pt_qry_alloc_decoder], [ipt], [with_libipt=yes],
    [AC_MSG_WARN([no --decoder=reference for Intel PT: install libipt-dev])
     with_libipt=no])])
AS_IF([test "$with_libipt" = yes], [AC_DEFINE([HAVE_LIBIPT], [1], [libipt is there])])
AM_CONDITIONAL([HAVE_LIBIPT], [test "$with_libipt" = yes])

AC_CHECK_LIB([cmocka], [_cmocka_run_group_tests], [:],
  [AC_MSG_NOTICE([for make check, install libcmocka-dev])])
AC_CHECK_PROGS([QEMU], [qemu-$host_cpu])
AS_IF([test -z "$QEMU"], [AC_MSG_WARN([to record under emulation, install qemu-user])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_CONFIG_FILES([Makefile library/backtrail.pc])
AC_OUTPUT
