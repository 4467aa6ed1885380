/* Opens a folder in Arm's Debug and Trace Snapshot format. */
#include "base/ini.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/text_lines.h"
#include "decode/coresight.h"
#include "decode/coresight/input/capture.h"
#include "decode/processes.h"
#include "image/hex_records.h"

#include <dirent.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEVICE_LIMIT 1024
#define MEMORY_LIMIT (UINT64_C(4) << 30)

struct memory_dump {
    char *path;
    const char *lister; /* the path of the file that lists it */
    uint64_t address, offset, length;
};

struct snapshot {
    struct recording *recording;
    struct warnings *warnings;
    char *folder;
    struct ini main, metadata;
    VECTOR(struct ini) devices;
    VECTOR(const char *) unit_names; /* as the trace's units */
    VECTOR(struct memory_dump) dumps;
    struct map dump_at; /* from an address to 1 + the index of its first dump */
};

/* Appends the entry of the folder `path` that is `name` in any letter case, or else `name`. */
static void append_entry(struct buffer *path, const char *name)
{
    buffer_u8(path, '/');
    DIR *folder = opendir(buffer_string(path));
    bool is_exact = !folder || faccessat(dirfd(folder), name, F_OK, 0) == 0;
    const struct dirent *entry = NULL;
    while (!is_exact && (entry = readdir(folder)) && strcasecmp(entry->d_name, name) != 0)
        ;
    buffer_text(path, entry ? entry->d_name : name);
    if (folder)
        closedir(folder);
}

/* Finds a file that may have been named on Windows, or on another machine. The caller frees it. */
static char *resolve(const char *folder, const char *name)
{
    bool is_absolute = name[0] == '/' || name[0] == '\\' || (name[0] && name[1] == ':');
    char *copy = xstrdup(name), *rest, *last = NULL;
    struct buffer path = {0};
    buffer_text(&path, folder);
    for (char *part = strtok_r(copy, "/\\", &rest); part; part = strtok_r(NULL, "/\\", &rest)) {
        last = part;
        if (!is_absolute && strcmp(part, ".") != 0)
            append_entry(&path, part);
    }
    if (is_absolute && last)
        append_entry(&path, last);
    if (name[0] == '/' && access(buffer_string(&path), F_OK) != 0) {
        path.size = 0;
        buffer_text(&path, name);
    }
    free(copy);
    return buffer_string(&path);
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static char *main_file_of(const char *path)
{
    if (!is_folder(path))
        return xstrdup(path);
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    char *folder = xstrndup(path, length), *file = resolve(folder, "snapshot.ini");
    free(folder);
    return file;
}

bool coresight_is_snapshot(const char *path)
{
    char *file = main_file_of(path);
    bool is_snapshot = access(file, F_OK) == 0;
    free(file);
    return is_snapshot;
}

static bool read_listed_ini(struct snapshot *snapshot, struct ini *ini, const char *name,
                            struct error *error)
{
    char *path = resolve(snapshot->folder, name);
    vector_push(&snapshot->recording->coresight->files, path);
    if (ini_read(ini, path, error))
        return true;
    return error_hint(error, "%s lists it", snapshot->main.path);
}

static const char *device_text(const struct ini *device, const char *key)
{
    return ini_text(ini_section(device, "device"), key);
}

static bool is_core(const struct ini *device)
{
    return strcasecmp(device_text(device, "class"), "core") == 0;
}

/* Cores usually list the same dumps. */
static void remember_dump(struct snapshot *snapshot, struct memory_dump dump)
{
    uint64_t earlier = map_get(&snapshot->dump_at, dump.address, 0);
    if (earlier) {
        const struct memory_dump *other = &snapshot->dumps.items[earlier - 1];
        if (strcmp(other->path, dump.path) != 0 || other->offset != dump.offset)
            warnings_add(snapshot->warnings, "all cores are decoded with the first",
                         "%s and %s are both memory at 0x%" PRIx64, other->path, dump.path,
                         dump.address);
        free(dump.path);
        return;
    }
    vector_push(&snapshot->dumps, dump);
    map_set(&snapshot->dump_at, dump.address, 0, snapshot->dumps.count);
}

static uint64_t dump_size(const struct memory_dump *dump, uint64_t file_size)
{
    uint64_t rest = file_size - LESSER(dump->offset, file_size);
    return dump->length ? LESSER(dump->length, rest) : rest;
}

/* Intel HEX and S-records give their own addresses. */
static bool load_text(struct snapshot *snapshot, const struct memory_dump *dump, struct cursor text,
                      struct error *error)
{
    if (!hex_records_is_likely(text))
        return error_set(error, "%s is text, not a copy of memory", dump->path);
    struct image *image = hex_records_open(dump->path, text, error);
    if (image)
        processes_adopt_image(snapshot->recording->processes, image, 0);
    return image;
}

static void load_bytes(struct snapshot *snapshot, const struct memory_dump *dump,
                       struct cursor bytes)
{
    size_t size = dump_size(dump, bytes.left);
    if (size < dump->length || dump->offset > bytes.left)
        warnings_add(snapshot->warnings, NULL, "%s is shorter than %s says", dump->path,
                     dump->lister);
    if (size)
        processes_adopt_image(snapshot->recording->processes,
                              image_from_bytes(dump->path, bytes.at + dump->offset, size),
                              dump->address);
}

static void load_dump(struct snapshot *snapshot, const struct memory_dump *dump)
{
    struct mapped_file file;
    struct error problem;
    bool good = file_map(&file, dump->path, &problem);
    if (good) {
        struct cursor bytes = cursor_of(file.bytes, file.size);
        if (text_lines_is_text(bytes))
            good = load_text(snapshot, dump, bytes, &problem);
        else
            load_bytes(snapshot, dump, bytes);
        file_unmap(&file);
        vector_push(&snapshot->recording->coresight->files, xstrdup(dump->path));
    }
    if (!good)
        warnings_add(snapshot->warnings, "flow through that memory is a gap; --image can supply it",
                     "%s, which %s lists at 0x%" PRIx64, problem.message, dump->lister,
                     dump->address);
}

/* Each is copied, so their sizes are checked before any is read. */
static bool load_dumps(struct snapshot *snapshot, struct error *error)
{
    uint64_t total = 0;
    VECTOR_EACH (dump, &snapshot->dumps) {
        struct stat status;
        if (stat(dump->path, &status) == 0)
            total += dump_size(dump, (uint64_t)status.st_size);
        if (total > MEMORY_LIMIT) {
            error_format(error, "%s lists more than 4 GiB of memory", snapshot->main.path);
            return error_hint(error, "keep only the dumps of code; %s passes the limit",
                              dump->path);
        }
    }
    VECTOR_EACH (dump, &snapshot->dumps)
        load_dump(snapshot, dump);
    return true;
}

static bool read_dumps(struct snapshot *snapshot, const struct ini *device, struct error *error)
{
    VECTOR_EACH (section, &device->sections) {
        if (strncasecmp(section->name, "dump", 4) != 0)
            continue;
        const struct ini_entry *address = ini_find(section, "address");
        if (!address || !*ini_text(section, "file"))
            return error_set(error, "%s: [%s] lacks %s=", device->path, section->name,
                             address ? "file" : "address");
        struct memory_dump dump = {.lister = device->path};
        if (!ini_number(device, address, &dump.address, error) ||
            !ini_number(device, ini_find(section, "offset"), &dump.offset, error) ||
            !ini_number(device, ini_find(section, "length"), &dump.length, error))
            return false;
        dump.path = resolve(snapshot->folder, ini_text(section, "file"));
        remember_dump(snapshot, dump);
    }
    return true;
}

/* Sets the number and the profile of the core that the source `name` traces, if one is named. */
static void find_core(const struct snapshot *snapshot, const char *name, struct trace_unit *unit)
{
    const struct ini_section *sources = ini_section(&snapshot->metadata, "core_trace_sources");
    int32_t number = 0;
    VECTOR_EACH (device, &snapshot->devices) {
        if (is_core(device) &&
            strcasecmp(ini_text(sources, device_text(device, "name")), name) == 0) {
            unit->core = number;
            unit->profile = unit_profile_named(device_text(device, "type"));
            return;
        }
        number += is_core(device);
    }
    unit->core = number + (int32_t)snapshot->unit_names.count;
}

/* Whether a comma-separated list holds `name`. */
static bool list_holds(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = list; at; at = strchr(at, ',')) {
        at += strspn(at, ", \t");
        if (strncasecmp(at, name, length) == 0 && strchr(", \t", at[length]))
            return true;
    }
    return false;
}

/* Sources of other kinds, such as ITM, and sources that have no buffer are left out. */
static bool read_unit(struct snapshot *snapshot, const struct ini *device, struct error *error)
{
    const struct ini_section *buffers = ini_section(&snapshot->metadata, "source_buffers");
    const char *name = device_text(device, "name");
    if (!unit_protocol_named(device_text(device, "type")) ||
        (buffers->entries.count && !ini_find(buffers, name)))
        return true;
    struct trace_unit unit = {.sink = UINT32_MAX};
    find_core(snapshot, name, &unit);
    if (!unit_read_ini(&unit, device, error) || !unit_complete(&unit, device->path, error))
        return false;
    vector_push(&snapshot->recording->coresight->units, unit);
    vector_push(&snapshot->unit_names, name);
    return true;
}

/* Gives `buffer` to the units that wrote to it. Returns whether any did. */
static bool claim_buffer(struct snapshot *snapshot, const char *name, struct trace_buffer *buffer)
{
    struct coresight *trace = snapshot->recording->coresight;
    const struct ini_section *sources = ini_section(&snapshot->metadata, "source_buffers");
    bool is_claimed = false;
    for (uint32_t i = 0; i < trace->units.count; i++) {
        struct trace_unit *unit = &trace->units.items[i];
        if (unit->sink != UINT32_MAX ||
            (sources->entries.count &&
             !list_holds(ini_text(sources, snapshot->unit_names.items[i]), name)))
            continue;
        unit->sink = buffer->sink;
        buffer->unit = is_claimed ? buffer->unit : i;
        is_claimed = true;
        if (buffer->is_framed && !unit->trace_id)
            warnings_add(snapshot->warnings, "the sources of a formatted buffer need their IDs",
                         "%s: %s is skipped: the register %s is missing or 0",
                         snapshot->recording->name, snapshot->unit_names.items[i],
                         unit_register_name(unit_is_v4(unit) ? TRCTRACEIDR : ETMTRACEIDR));
    }
    return is_claimed;
}

static bool read_buffer(struct snapshot *snapshot, const struct ini_section *section, uint32_t sink,
                        struct error *error)
{
    struct coresight *trace = snapshot->recording->coresight;
    const char *format = ini_text(section, "format"), *metadata = snapshot->metadata.path;
    bool is_probe = strcasecmp(format, "dstream_coresight") == 0;
    struct trace_buffer buffer = {.is_framed = is_probe || strcasecmp(format, "coresight") == 0,
                                  .sink = sink,
                                  .pid = -1,
                                  .tid = -1};
    if (!claim_buffer(snapshot, ini_text(section, "name"), &buffer))
        return true;
    if (!buffer.is_framed && strcasecmp(format, "source_data") != 0) {
        error_format(error, "%s: [%s] has the unknown format '%s'", metadata, section->name,
                     format);
        return error_hint(error, "the formats are coresight, source_data and dstream_coresight");
    }
    if (!*ini_text(section, "file"))
        return error_set(error, "%s: [%s] lacks file=", metadata, section->name);
    char *path = resolve(snapshot->folder, ini_text(section, "file"));
    vector_push(&trace->files, path);
    struct mapped_file file;
    if (!file_map(&file, path, error))
        return error_hint(error, "%s lists it as the trace of [%s]", metadata, section->name);
    vector_push(&trace->mapped, file);
    buffer.bytes = cursor_of(file.bytes, file.size);
    if (!capture_read_text(trace, &buffer.bytes, path, snapshot->warnings, error) ||
        (is_probe && !capture_strip_probe(trace, &buffer.bytes, error)) ||
        (buffer.is_framed && capture_has_port_syncs(buffer.bytes) &&
         !capture_strip_port_syncs(trace, &buffer.bytes, error)))
        return false;
    trace_add_buffer(trace, buffer);
    return true;
}

static bool read_buffers(struct snapshot *snapshot, struct error *error)
{
    const struct ini *metadata = &snapshot->metadata;
    const char *listed = ini_text(ini_section(metadata, "trace_buffers"), "buffers");
    uint32_t count = 0;
    VECTOR_EACH (section, &metadata->sections)
        if (*section->name && list_holds(listed, section->name) &&
            !read_buffer(snapshot, section, count++, error))
            return false;
    if (!count) {
        error_format(error, "%s describes no trace buffer", metadata->path);
        return error_hint(error, "[trace_buffers] needs buffers=, with a section for each");
    }
    const struct coresight *trace = snapshot->recording->coresight;
    for (size_t i = 0; i < trace->units.count; i++) {
        const char *source = snapshot->unit_names.items[i];
        const char *buffer = ini_text(ini_section(metadata, "source_buffers"), source);
        if (*buffer && trace->units.items[i].sink == UINT32_MAX)
            warnings_add(snapshot->warnings, "check name= in the sections that buffers= lists",
                         "%s: %s wrote to '%s', but no buffer has that name", metadata->path,
                         source, buffer);
    }
    return true;
}

static bool read_snapshot(struct snapshot *snapshot, struct error *error)
{
    struct coresight *trace = snapshot->recording->coresight;
    const struct ini_section *list = ini_section(&snapshot->main, "device_list");
    const char *metadata = ini_text(ini_section(&snapshot->main, "trace"), "metadata");
    if (!list->entries.count || list->entries.count > DEVICE_LIMIT || !*metadata) {
        error_format(error, "%s needs a [device_list] of 1 to %d files, and [trace] with metadata=",
                     snapshot->main.path, DEVICE_LIMIT);
        return error_hint(error, "give the snapshot.ini of a snapshot that has trace");
    }
    if (!read_listed_ini(snapshot, &snapshot->metadata, metadata, error))
        return false;
    VECTOR_EACH (entry, &list->entries) {
        vector_push(&snapshot->devices, (struct ini){0});
        if (!read_listed_ini(snapshot, vector_last(&snapshot->devices), entry->value, error))
            return false;
    }
    VECTOR_EACH (device, &snapshot->devices)
        if (!read_dumps(snapshot, device, error) || !read_unit(snapshot, device, error))
            return false;
    if (!trace->units.count) {
        error_format(error, "%s lists no ETM, PTM or ETE that has a buffer", snapshot->main.path);
        return error_hint(error, "check each source's name= and type=, and [source_buffers] in %s",
                          snapshot->metadata.path);
    }
    const struct ini_section *timestamp = ini_section(&snapshot->metadata, "timestamp");
    return ini_number(&snapshot->metadata, ini_find(timestamp, "frequency"), &trace->frequency,
                      error) &&
           load_dumps(snapshot, error) && read_buffers(snapshot, error);
}

static void free_snapshot(struct snapshot *snapshot)
{
    VECTOR_EACH (device, &snapshot->devices)
        ini_free(device);
    VECTOR_EACH (dump, &snapshot->dumps)
        free(dump->path);
    vector_free(&snapshot->devices);
    vector_free(&snapshot->dumps);
    vector_free(&snapshot->unit_names);
    map_free(&snapshot->dump_at);
    ini_free(&snapshot->main);
    ini_free(&snapshot->metadata);
    free(snapshot->folder);
}

bool coresight_open_snapshot(struct recording *recording, const char *path,
                             const struct input_options *options, struct warnings *warnings,
                             struct error *error)
{
    if (!trace_check_options(recording, options, error))
        return false;
    char *file = main_file_of(path);
    const char *name = file_base_name(file);
    struct coresight *trace = trace_new(recording, CORESIGHT_SNAPSHOT);
    vector_push(&trace->files, file);
    struct snapshot snapshot = {.recording = recording,
                                .warnings = warnings,
                                .folder = name == file ? xstrdup(".")
                                                       : xstrndup(file, (size_t)(name - file) - 1)};
    bool good = ini_read(&snapshot.main, file, error) && read_snapshot(&snapshot, error);
    free_snapshot(&snapshot);
    if (good)
        trace_finish(recording, options, warnings);
    return good;
}
