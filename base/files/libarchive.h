/* The parts of libarchive that we use, loaded on demand. */
#ifndef BASE_FILES_LIBARCHIVE_H
#define BASE_FILES_LIBARCHIVE_H

#include "base/library.h"

#include <archive.h>
#include <archive_entry.h>

/* clang-format off */
#define LIBARCHIVE_FUNCTIONS(F)                                                                    \
    F(archive_error_string) F(archive_entry_new) F(archive_entry_free)                             \
    F(archive_entry_pathname) F(archive_entry_filetype) F(archive_entry_hardlink)                  \
    F(archive_entry_copy_pathname) F(archive_entry_set_mode) F(archive_entry_set_size)             \
    F(archive_read_new) F(archive_read_free) F(archive_read_open_memory)                           \
    F(archive_read_next_header) F(archive_read_data) F(archive_read_support_format_tar)            \
    F(archive_read_support_filter_zstd) F(archive_read_support_filter_gzip)                        \
    F(archive_read_support_filter_bzip2) F(archive_read_support_filter_xz)                         \
    F(archive_write_new) F(archive_write_free) F(archive_write_open) F(archive_write_close)        \
    F(archive_write_header) F(archive_write_data) F(archive_write_set_format_gnutar)               \
    F(archive_write_set_bytes_per_block)
/* clang-format on */

struct libarchive {
    LIBARCHIVE_FUNCTIONS(LIBRARY_POINTER)
};

static inline bool libarchive_load(struct libarchive *library, struct error *error)
{
    return library_load("libarchive.so.13", LIBARCHIVE_FUNCTIONS(LIBRARY_NAME), library, error);
}

#endif
