/* libarchive, loaded on first use. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "cache/library.h"
#include "runtime/base/arena.h"

/* clang-format off */
#define SN_ARCHIVE_FUNCTIONS(X) \
    X(archive_error_string) X(archive_read_new) X(archive_read_free) \
    X(archive_read_support_filter_bzip2) X(archive_read_support_filter_gzip) \
    X(archive_read_support_filter_xz) X(archive_read_support_filter_zstd) \
    X(archive_read_support_format_tar) X(archive_read_support_format_zip) \
    X(archive_read_open_filename) X(archive_read_next_header) X(archive_read_data) \
    X(archive_write_new) X(archive_write_free) X(archive_write_close) \
    X(archive_write_add_filter_zstd) X(archive_write_set_format_pax_restricted) \
    X(archive_write_set_options) X(archive_write_set_bytes_in_last_block) \
    X(archive_write_open_fd) X(archive_write_header) X(archive_write_data) \
    X(archive_entry_new) X(archive_entry_free) X(archive_entry_pathname) X(archive_entry_mode) \
    X(archive_entry_hardlink) X(archive_entry_symlink) X(archive_entry_set_pathname) \
    X(archive_entry_set_mode) X(archive_entry_set_size)
/* clang-format on */

extern struct sn_archive {
    SN_ARCHIVE_FUNCTIONS(SN_LIBRARY_MEMBER)
} sn_archive;

/* Also has this thread take names as UTF-8, whatever the user's locale, until the arena is freed.
 */
sn_status sn_archive_load(sn_arena *arena, sn_error *err);
sn_status sn_archive_fail(struct archive *archive, const char *name, sn_error *err);
