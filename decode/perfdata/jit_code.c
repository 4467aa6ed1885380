#include "decode/perfdata/jit_code.h"

#include "base/hash.h"
#include "base/memory.h"
#include "decode/perfdata/perfdata.h"
#include "decode/processes.h"
#include "decode/storage.h"
#include "image/jit/jit_file.h"
#include "image/jit/jitdump.h"
#include "image/jit/perf_map.h"
#include "image/symbols/symbols.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* A file that a process may have written. */
struct jit_source {
    int32_t pid;
    const char *dump_path; /* NULL for its perf map */
    uint64_t time;         /* when it mapped the dump, or last mapped anonymous code */
    struct cursor kept;    /* in the recording itself */
    struct cursor bytes;
    struct buffer copy;  /* of a file on disk */
    struct buffer names; /* a map's text, cut into names */
    struct image *image;
};

struct jit_code {
    VECTOR(struct jit_source) sources;
    struct map places; /* by process and key_of: an index, plus 1 */
};

struct loader {
    struct recording *recording;
    const struct input_options *options;
    struct warnings *warnings;
    size_t bytes_left, functions_left;
    bool has_clock_offset;
    uint64_t clock_offset; /* from CLOCK_MONOTONIC to the recording's clock */
};

struct jit_code *jit_code_new(void)
{
    return xcalloc(1, sizeof(struct jit_code));
}

void jit_code_free(struct jit_code *jit)
{
    if (!jit)
        return;
    VECTOR_EACH (source, &jit->sources) {
        image_close(source->image);
        buffer_free(&source->copy);
        buffer_free(&source->names);
    }
    vector_free(&jit->sources);
    map_free(&jit->places);
    free(jit);
}

static uint64_t key_of(const char *dump_path)
{
    return dump_path ? hash_bytes(dump_path, strlen(dump_path)) : 0;
}

static struct jit_source *find_source(const struct jit_code *jit, int32_t pid,
                                      const char *dump_path)
{
    uint64_t place = map_get(&jit->places, (uint32_t)pid, key_of(dump_path));
    return place ? &jit->sources.items[place - 1] : NULL;
}

/* An exec starts the files anew, so they belong to the last program that could have written them.
 */
static void note_source(struct jit_code *jit, int32_t pid, const char *dump_path, uint64_t time)
{
    if (!find_source(jit, pid, dump_path)) {
        vector_push(&jit->sources, (struct jit_source){.pid = pid, .dump_path = dump_path});
        map_set(&jit->places, (uint32_t)pid, key_of(dump_path), jit->sources.count);
    }
    find_source(jit, pid, dump_path)->time = time;
}

void jit_code_note_mapping(struct jit_code *jit, int32_t pid, const char *path, uint64_t time)
{
    if (jit_is_dump(path))
        note_source(jit, pid, path, time);
    else if (jit_may_have_map(path))
        note_source(jit, pid, NULL, time);
}

void jit_code_note_fork(struct jit_code *jit, int32_t pid, int32_t parent_pid, uint64_t time)
{
    if (find_source(jit, parent_pid, NULL))
        note_source(jit, pid, NULL, time);
}

static void read_kept_files(struct jit_code *jit, struct loader *loader)
{
    struct cursor kept = loader->recording->perfdata->features[PERF_FEATURE_JIT_FILES];
    if (!kept.left)
        return;
    if (cursor_u32(&kept) != JIT_FILES_VERSION) {
        warnings_add(loader->warnings, "use a newer backtrail",
                     "%s keeps its JIT code in an unknown form", loader->recording->name);
        return;
    }
    loader->clock_offset = cursor_u64(&kept);
    loader->has_clock_offset = !kept.overrun;
    while (kept.left) {
        int32_t pid = (int32_t)cursor_u32(&kept);
        const char *path = cursor_string(&kept);
        struct cursor bytes = cursor_take(&kept, cursor_u64(&kept));
        struct jit_source *source = find_source(jit, pid, jit_is_dump(path) ? path : NULL);
        if (source)
            source->kept = bytes;
    }
}

static struct build_id_text pack_key(const struct jit_source *source)
{
    struct build_id_text key;
    snprintf(key.text, sizeof key.text, "jit-%d-%016" PRIx64, source->pid,
             key_of(source->dump_path));
    return key;
}

static const char *pack_piece(const struct jit_source *source)
{
    return source->dump_path ? "dump" : "map";
}

static void warn_of_file(const struct loader *loader, const char *path, const struct error *error)
{
    warnings_add(loader->warnings, *error->hint ? error->hint : NULL, "%s is not used: %s", path,
                 error->message);
}

/* Frees `path`. Returns whether the search is over. */
static bool try_path(struct loader *loader, struct jit_source *source, char *path)
{
    struct error error;
    int descriptor = jit_file_open(AT_FDCWD, path, &error);
    bool is_read = descriptor >= 0 &&
                   (source->dump_path || jit_file_is_trusted(descriptor, 0, &error)) &&
                   jit_file_read(descriptor, loader->bytes_left, &source->copy, &error);
    if (descriptor >= 0)
        close(descriptor);
    if (*error.message)
        warn_of_file(loader, path, &error);
    free(path);
    source->bytes = cursor_of(source->copy.bytes, source->copy.size);
    loader->bytes_left -= source->copy.size;
    return is_read || *error.message;
}

/* A process in a container has its own /tmp and its own ID, which can be seen while it runs. */
static bool try_running_process(struct loader *loader, struct jit_source *source)
{
    if (!code_files_are_of_this_host(loader->recording->storage->code))
        return false;
    char root[32];
    snprintf(root, sizeof root, "/proc/%d/root", source->pid);
    int32_t inner_pid = jit_inner_pid(source->pid);
    struct short_text map = jit_map_path(inner_pid);
    const char *path = source->dump_path ? source->dump_path : map.text;
    char *inside = xasprintf("%s%s", root, path);
    if (inner_pid != source->pid || !file_is_same(inside, path))
        return try_path(loader, source, inside);
    free(inside);
    return false;
}

static void search(struct loader *loader, struct jit_source *source, const char *path)
{
    const struct input_storage *storage = loader->recording->storage;
    const char *symfs = loader->options->symfs, *input = loader->options->path;
    const char *name = file_base_name(path);
    source->bytes = source->kept.left ? source->kept
                                      : code_files_archived(storage->code, pack_key(source).text,
                                                            pack_piece(source));
    if (source->bytes.left ||
        (symfs && (try_path(loader, source, xasprintf("%s/%s", symfs, path + (*path == '/'))) ||
                   try_path(loader, source, xasprintf("%s/%s", symfs, name)))) ||
        try_path(loader, source,
                 xasprintf("%.*s%s", (int)(file_base_name(input) - input), input, name)))
        return;
    /* Nothing shows whether a file is the recorded one, so make no guess if told of a better. */
    if (!symfs && !storage->pack && !try_running_process(loader, source))
        try_path(loader, source, xstrdup(path));
}

/* Puts the pieces' times on the recording's clock. Returns false if that takes a guess. */
static bool convert_times(const struct loader *loader, const struct jit_source *source,
                          const struct jitdump *dump, struct code_pieces *pieces)
{
    const struct recording *recording = loader->recording;
    bool is_known = recording->shares_kernel_clock &&
                    (dump->counts_ticks ? recording->conversion.mult != 0
                                        : recording->is_monotonic || loader->has_clock_offset);
    /* A compiler maps its dump just before it writes the first record. */
    bool has_anchor = recording->shares_kernel_clock && !dump->counts_ticks && source->time;
    VECTOR_EACH (piece, &pieces->list) {
        if (!is_known)
            piece->time = has_anchor ? piece->time - dump->first_time + source->time : 0;
        else if (dump->counts_ticks)
            piece->time = time_from_counter(&recording->conversion, piece->time);
        else if (!recording->is_monotonic)
            piece->time += loader->clock_offset;
    }
    return is_known;
}

static bool report_too_many(struct error *error)
{
    error_format(error, "a recording's perf maps and jitdumps are limited to %s functions in all",
                 text_count(JIT_MAX_FUNCTIONS).text);
    return error_hint(error, "record a shorter run, or fewer processes");
}

static bool read_dump(struct loader *loader, struct jit_source *source, struct code_pieces *pieces,
                      struct error *error)
{
    struct jitdump dump;
    if (!jitdump_read(source->bytes, loader->functions_left, &dump, pieces, error))
        return pieces->list.count > loader->functions_left
                   ? report_too_many(error)
                   : error_hint(error, "copy it again once its program has ended");
    if (dump.unread)
        warnings_add(loader->warnings, "a compiler may write its last functions only as it exits",
                     "%s is cut short or damaged: its last %s are not read", source->dump_path,
                     text_size(dump.unread).text);
    if (!convert_times(loader, source, &dump, pieces) && code_pieces_overlap(pieces))
        warnings_add(loader->warnings,
                     "record with 'perf record -k mono'; for Intel PT, set "
                     "JITDUMP_USE_ARCH_TIMESTAMP=1 or use 'backtrail record'",
                     "%s reuses addresses, and is not on the recording's clock: which function "
                     "held one is a guess",
                     source->dump_path);
    return true;
}

static bool read_map(struct loader *loader, struct jit_source *source, const char *path,
                     struct code_pieces *pieces, struct error *error)
{
    size_t bad_lines;
    buffer_append(&source->names, source->bytes.at, source->bytes.left);
    if (!perf_map_read(&source->names, loader->functions_left, pieces, &bad_lines))
        return report_too_many(error);
    if (bad_lines)
        warnings_add(loader->warnings, "a line is START SIZE NAME, with the numbers in hex",
                     "%s: lines that cannot be read: %s", path, text_count(bad_lines).text);
    return true;
}

static void load(struct loader *loader, struct jit_source *source)
{
    struct short_text map = jit_map_path(source->pid);
    const char *path = source->dump_path ? source->dump_path : map.text;
    search(loader, source, path);
    if (!source->bytes.left) {
        if (source->dump_path)
            warnings_add(loader->warnings, "put it beside the recording, or pass --symfs DIR",
                         "the jitdump %s is missing or empty", path);
        return;
    }
    struct code_pieces pieces = {0};
    struct error error = {0};
    if (source->dump_path ? read_dump(loader, source, &pieces, &error)
                          : read_map(loader, source, path, &pieces, &error)) {
        source->image = code_pieces_image(&pieces, path,
                                          source->dump_path ? source->bytes : (struct cursor){0});
        struct address_space *space =
            processes_space(loader->recording->processes, source->pid, source->time);
        VECTOR_EACH (piece, &pieces.list)
            address_space_map_piece(space, source->dump_path ? LAYER_JIT_CODE : LAYER_JIT_NAMES,
                                    source->image, piece);
    } else {
        warn_of_file(loader, path, &error);
    }
    loader->functions_left -= LESSER(pieces.list.count, loader->functions_left);
    vector_free(&pieces.list);
}

void jit_code_load(struct jit_code *jit, struct recording *recording,
                   const struct input_options *options, struct warnings *warnings)
{
    struct loader loader = {.recording = recording,
                            .options = options,
                            .warnings = warnings,
                            .bytes_left = JIT_MAX_BYTES,
                            .functions_left = JIT_MAX_FUNCTIONS};
    read_kept_files(jit, &loader);
    VECTOR_EACH (source, &jit->sources)
        load(&loader, source);
}

size_t jit_code_list_for_pack(const struct jit_code *jit,
                              void (*add)(void *context, const char *name, struct cursor bytes),
                              void *context)
{
    size_t count = 0;
    VECTOR_EACH (source, &jit->sources) {
        if (!source->image || source->kept.left || !source->bytes.left)
            continue;
        size_t functions;
        symbols_all(source->image, &functions);
        if (!functions)
            continue;
        char *name = xasprintf("code/%s/%s", pack_key(source).text, pack_piece(source));
        add(context, name, source->bytes);
        free(name);
        count++;
    }
    return count;
}
