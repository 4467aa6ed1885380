#include "base/files/tar.h"

#include "base/files/libarchive.h"
#include "base/memory.h"
#include "base/text.h"

enum {
    MAX_MEMBERS = 1 << 18,
    MAX_NAME_LENGTH = 4096,
    MEMBER_ALIGNMENT = 16, /* libelf reads a file's tables in place */
    HEADER_SIZE = 512,
};

static bool has_magic(struct cursor bytes, size_t offset, const char *magic)
{
    struct cursor found = cursor_slice(bytes, offset, strlen(magic));
    return found.left && memcmp(found.at, magic, found.left) == 0;
}

bool tar_is_likely(struct cursor bytes)
{
    return has_magic(bytes, 0, "\x28\xb5\x2f\xfd") || has_magic(bytes, 0, "\x1f\x8b\x08") ||
           has_magic(bytes, 0, "BZh") || has_magic(bytes, 0, "\3757zXZ") ||
           has_magic(bytes, 257, "ustar");
}

struct tar_reader {
    struct tar *tar;
    struct libarchive library;
    struct archive *archive;
    const char *name;
    uint64_t limit;
    VECTOR(uint64_t) offsets;
};

static bool report_damage(struct tar_reader *reader, struct error *error)
{
    const char *cause = reader->library.archive_error_string(reader->archive);
    error_format(error, "%s is cut short or damaged, or is no tar archive: %s", reader->name,
                 cause ? cause : "unknown cause");
    return error_hint(error, "copy it again; if it is one compressed file, decompress it first");
}

static bool report_excess(struct tar_reader *reader, bool has_too_many, struct error *error)
{
    if (has_too_many)
        error_format(error, "%s holds more than %s files", reader->name,
                     text_count(MAX_MEMBERS).text);
    else
        error_format(error, "%s expands too far: the limit for its size is %s", reader->name,
                     text_size(reader->limit).text);
    return error_hint(error, "unpack it with tar, and name the files that it holds");
}

static bool read_member(struct tar_reader *reader, struct archive_entry *entry, struct error *error)
{
    struct spool *spool = &reader->tar->spool;
    uint64_t start = spool->size;
    uint8_t block[64 * 1024];
    for (la_ssize_t size;
         (size = reader->library.archive_read_data(reader->archive, block, sizeof block)) != 0;) {
        if (size < 0)
            return report_damage(reader, error);
        if (spool->size + (uint64_t)size > reader->limit)
            return report_excess(reader, false, error);
        if (!spool_append(spool, block, (size_t)size, error))
            return false;
    }
    const char *name = reader->library.archive_entry_pathname(entry);
    if (name && reader->library.archive_entry_filetype(entry) == AE_IFREG &&
        !reader->library.archive_entry_hardlink(entry)) {
        name += strncmp(name, "./", 2) == 0 ? 2 : 0;
        vector_push(&reader->offsets, start);
        vector_push(&reader->tar->members, (struct named_bytes){xstrndup(name, MAX_NAME_LENGTH),
                                                                {.left = spool->size - start}});
    }
    static const uint8_t zeros[MEMBER_ALIGNMENT];
    return spool_append(spool, zeros, -spool->size % MEMBER_ALIGNMENT, error);
}

static bool read_members(struct tar_reader *reader, struct error *error)
{
    struct archive_entry *entry;
    for (size_t count = 0;; count++) {
        int status = reader->library.archive_read_next_header(reader->archive, &entry);
        if (status == ARCHIVE_EOF)
            return true;
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return report_damage(reader, error);
        if (count == MAX_MEMBERS || count * HEADER_SIZE >= reader->limit)
            return report_excess(reader, count == MAX_MEMBERS, error);
        if (!read_member(reader, entry, error))
            return false;
    }
}

bool tar_read(struct tar *tar, const char *name, struct cursor bytes, struct error *error)
{
    struct tar_reader reader = {
        .tar = tar, .name = name, .limit = spool_expansion_limit(bytes.left)};
    if (!libarchive_load(&reader.library, error))
        return false;
    reader.archive = reader.library.archive_read_new();
    reader.library.archive_read_support_format_tar(reader.archive);
    reader.library.archive_read_support_filter_zstd(reader.archive);
    reader.library.archive_read_support_filter_gzip(reader.archive);
    reader.library.archive_read_support_filter_bzip2(reader.archive);
    reader.library.archive_read_support_filter_xz(reader.archive);
    struct cursor all;
    bool done =
        reader.library.archive_read_open_memory(reader.archive, bytes.at, bytes.left) == ARCHIVE_OK
            ? read_members(&reader, error) && spool_finish(&tar->spool, &all, error)
            : report_damage(&reader, error);
    for (size_t i = 0; i < reader.offsets.count; i++) {
        struct cursor *member = &tar->members.items[i].bytes;
        *member =
            done ? cursor_slice(all, reader.offsets.items[i], member->left) : (struct cursor){0};
    }
    vector_free(&reader.offsets);
    reader.library.archive_read_free(reader.archive);
    return done;
}

void tar_free(struct tar *tar)
{
    VECTOR_EACH (member, &tar->members)
        free(member->name);
    vector_free(&tar->members);
    spool_free(&tar->spool);
}
