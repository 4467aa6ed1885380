#include "base/files/libarchive.h"
#include "base/memory.h"
#include "base/text.h"
#include "decode/coresight.h"
#include "decode/pack/pack.h"
#include "decode/perfdata/jit_code.h"

#include <inttypes.h>
#include <unistd.h>
#include <zstd.h>

enum {
    COMPRESSION_LEVEL = 6,
    MAX_NAMED_MISSING = 5,
};

struct packer {
    const struct recording *recording;
    struct output *output;
    struct pack_summary *summary;
    struct libarchive library;
    struct archive *archive;
    ZSTD_CCtx *compressor;
    struct string_table names;
    bool has_failed;
};

/* libarchive's own zstd filter leaves out the checksum that shows a damaged copy. */
static void compress(struct packer *packer, const void *bytes, size_t size, ZSTD_EndDirective end)
{
    uint8_t block[64 * 1024];
    ZSTD_inBuffer in = {bytes, size, 0};
    for (size_t pending = 1; end == ZSTD_e_end ? pending : in.pos < in.size;) {
        ZSTD_outBuffer out = {block, sizeof block, 0};
        pending = ZSTD_compressStream2(packer->compressor, &out, &in, end);
        packer->has_failed |= ZSTD_isError(pending);
        if (packer->has_failed || output_has_failed(packer->output))
            return;
        output_write(packer->output, block, out.pos);
        packer->summary->bytes_after += out.pos;
    }
}

static la_ssize_t take_block(struct archive *archive, void *context, const void *bytes, size_t size)
{
    struct packer *packer = context;
    (void)archive;
    compress(packer, bytes, size, ZSTD_e_continue);
    packer->summary->bytes_before += size;
    return (la_ssize_t)size;
}

/* A name that is already there is skipped, since two paths can hold one file. */
static void add_member(void *context, const char *name, struct cursor bytes)
{
    struct packer *packer = context;
    if (string_table_find(&packer->names, name))
        return;
    string_table_intern(&packer->names, name);
    struct archive_entry *entry = packer->library.archive_entry_new();
    packer->library.archive_entry_copy_pathname(entry, name);
    packer->library.archive_entry_set_mode(entry, AE_IFREG | 0600);
    packer->library.archive_entry_set_size(entry, (la_int64_t)bytes.left);
    packer->has_failed |=
        packer->library.archive_write_header(packer->archive, entry) < ARCHIVE_WARN;
    packer->library.archive_entry_free(entry);
    while (bytes.left && !packer->has_failed) {
        struct cursor piece = cursor_take(&bytes, LESSER(bytes.left, 1 << 20));
        packer->has_failed |=
            packer->library.archive_write_data(packer->archive, piece.at, piece.left) < 0;
    }
}

/* Frees `name`. */
static void add_named(struct packer *packer, char *name, struct cursor bytes)
{
    add_member(packer, name, bytes);
    free(name);
}

static bool add_file(struct packer *packer, char *name, const char *path, struct error *error)
{
    struct mapped_file file;
    bool good = file_map(&file, path, error);
    add_named(packer, name, cursor_of(file.bytes, file.size));
    file_unmap(&file);
    return good;
}

static void add_manifest(struct packer *packer, const struct input_options *options)
{
    struct buffer text = {0};
    buffer_printf(&text, "[pack]\nversion = %d\n", PACK_VERSION);
    for (const struct pack_setting *setting = pack_settings; setting->key; setting++) {
        const char *value = *(const char *const *)((const char *)options + setting->offset);
        if (value)
            buffer_printf(&text, "%s = %s\n", setting->key, value);
    }
    if (options->is_emulated)
        buffer_text(&text, "emulated = yes\n");
    if (options->is_cut)
        buffer_text(&text, "cut = yes\n");
    if (options->clock_hz)
        buffer_printf(&text, "clock-hz = %" PRIu64 "\n", options->clock_hz);
    buffer_text(&text, "\n[addresses]\n");
    const struct input_storage *storage = packer->recording->storage;
    VECTOR_EACH (given, &storage->images)
        if (given->has_address)
            buffer_printf(&text, "%td = 0x%" PRIx64 "\n", given - storage->images.items,
                          given->address);
    add_member(packer, PACK_MANIFEST, cursor_of(text.bytes, text.size));
    buffer_free(&text);
}

static bool add_registers(struct packer *packer, const struct input_options *options,
                          struct error *error)
{
    for (size_t i = 0; i < options->etm.count; i++) {
        const char *argument = options->etm.items[i];
        if (access(argument, F_OK) != 0)
            add_named(packer, xasprintf("etm/%zu.txt", i), cursor_of(argument, strlen(argument)));
        else if (!add_file(packer, xasprintf("etm/%zu.ini", i), argument, error))
            return false;
    }
    return true;
}

/* The .ini files name each other, so each keeps its place beside the first. */
static bool add_snapshot(struct packer *packer, struct error *error)
{
    size_t count;
    const char *const *paths = coresight_files(packer->recording, &count);
    size_t folder_length = count ? (size_t)(file_base_name(paths[0]) - paths[0]) : 0;
    for (size_t i = 0; i < count; i++) {
        bool is_inside = strncmp(paths[i], paths[0], folder_length) == 0;
        const char *name = is_inside ? paths[i] + folder_length : "";
        while (text_starts_with(name, "./"))
            name += 2;
        if (!pack_name_is_safe(name)) {
            error_format(error, "cannot pack %s: it lies outside the snapshot's folder", paths[i]);
            return error_hint(error, "move it there, and change the .ini file that names it");
        }
        if (!add_file(packer, xasprintf("snapshot/%s", name), paths[i], error))
            return false;
    }
    return true;
}

static void add_code(struct packer *packer, struct warnings *warnings)
{
    const struct input_storage *storage = packer->recording->storage;
    VECTOR_EACH (given, &storage->images) {
        add_named(packer,
                  xasprintf("images/%td/%s", given - storage->images.items,
                            file_base_name(image_path(given->image))),
                  given->file);
        code_image_list_for_pack(given->image, add_member, packer);
        packer->summary->code_files++;
    }
    packer->summary->code_files += jit_code_list_for_pack(storage->jit, add_member, packer);
    size_t count, missing = 0, named = 0;
    struct code_file *const *files = code_files_all(storage->code, &count);
    for (size_t i = 0; i < count; i++) {
        packer->summary->code_files += code_file_list_for_pack(files[i], add_member, packer);
        const struct found_code *found = code_file_open(files[i]);
        if (found->image || !code_file_has_content(files[i]))
            continue;
        missing++;
        if (!code_file_is_module(files[i]) && named++ < MAX_NAMED_MISSING)
            warnings_add(warnings, NULL, "the pack lacks %s: %s", code_file_name(files[i]),
                         found->problem);
    }
    if (missing)
        warnings_add(warnings, "'backtrail info' lists them; pass --symfs DIR or --image FILE",
                     "files missing from the pack, which matter only if their code ran: %zu",
                     missing);
    if (!count && !storage->images.count && packer->recording->source == SOURCE_PT)
        warnings_add(warnings, "pass --image FILE[@ADDRESS]", "the pack holds no code");
}

/* A trace that repeats itself can shrink further than a reader allows. A frame that zstd skips
 * makes up the size. */
static void pad_to_limit(struct packer *packer)
{
    struct pack_summary *summary = packer->summary;
    struct buffer frame = {0};
    while (spool_expansion_limit(summary->bytes_after) < summary->bytes_before) {
        const uint32_t size = 4096;
        buffer_u32(&frame, ZSTD_MAGIC_SKIPPABLE_START);
        buffer_u32(&frame, size);
        buffer_zeros(&frame, size);
        summary->bytes_after += frame.size;
        output_drain(packer->output, &frame);
    }
    buffer_free(&frame);
}

static bool add_everything(struct packer *packer, const struct input_options *options,
                           struct warnings *warnings, struct error *error)
{
    const struct input_storage *storage = packer->recording->storage;
    add_manifest(packer, options);
    VECTOR_EACH (file, &storage->files)
        add_named(packer, xasprintf("recording/%s", file->name), file->bytes);
    if (!add_registers(packer, options, error) ||
        (!storage->files.count && !add_snapshot(packer, error)))
        return false;
    add_code(packer, warnings);
    return true;
}

bool pack_write(const struct recording *recording, const struct input_options *options,
                struct output *output, struct pack_summary *summary, struct warnings *warnings,
                struct error *error)
{
    if (recording->storage->pack) {
        error_format(error, "%s is already a pack", recording->name);
        return error_hint(error, "every command reads it as it is");
    }
    *summary = (struct pack_summary){0};
    struct packer packer = {.recording = recording, .output = output, .summary = summary};
    if (!libarchive_load(&packer.library, error))
        return false;
    packer.archive = packer.library.archive_write_new();
    packer.compressor = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(packer.compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(packer.compressor, ZSTD_c_checksumFlag, 1);
    packer.library.archive_write_set_format_gnutar(packer.archive);
    packer.library.archive_write_set_bytes_per_block(packer.archive, 0);
    packer.library.archive_write_open(packer.archive, &packer, NULL, take_block, NULL);
    bool good = add_everything(&packer, options, warnings, error);
    packer.has_failed |= packer.library.archive_write_close(packer.archive) != ARCHIVE_OK;
    if (good) {
        compress(&packer, NULL, 0, ZSTD_e_end);
        if (!packer.has_failed && !output_has_failed(output))
            pad_to_limit(&packer);
    }
    if (good && packer.has_failed) {
        const char *cause = packer.library.archive_error_string(packer.archive);
        good = error_set(error, "cannot pack %s: %s", recording->name, cause ? cause : "no memory");
    }
    packer.library.archive_write_free(packer.archive);
    ZSTD_freeCCtx(packer.compressor);
    string_table_free(&packer.names);
    return good;
}

bool pack_write_dump(struct cursor dump, const struct input_options *options, struct output *output,
                     struct pack_summary *summary, struct warnings *warnings, struct error *error)
{
    struct recording recording = {.name = (char *)"the trace", .storage = storage_new(NULL)};
    storage_add_file(recording.storage, STORAGE_MAIN_FILE, dump);
    bool good = true;
    VECTOR_EACH (argument, &options->images)
        good = good && storage_load_image(recording.storage, *argument, error);
    good = good && pack_write(&recording, options, output, summary, warnings, error);
    storage_free(recording.storage);
    return good;
}
