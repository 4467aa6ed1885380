#include "decode/recording.h"

#include "base/memory.h"
#include "base/text_lines.h"
#include "decode/coresight.h"
#include "decode/coresight/mtb.h"
#include "decode/fault.h"
#include "decode/gotrace/reader.h"
#include "decode/itm.h"
#include "decode/pack/pack.h"
#include "decode/perfdata/index.h"
#include "decode/perfdata/jit_code.h"
#include "decode/perfdata/perfdata.h"
#include "decode/perfdata/profiled_event.h"
#include "decode/processes.h"
#include "decode/pt/errata.h"
#include "decode/pt/packet.h"
#include "decode/schedule.h"
#include "decode/storage.h"

#include <errno.h>
#include <strings.h>
#include <sys/stat.h>

#define KINDS_OF_INPUT                                                                             \
    "backtrail reads perf.data, packs, raw Intel PT, Arm snapshots and dumps, and Go traces; for " \
    "MTB or ITM, pass --protocol"

/* With no mappings to stand in for, an ELF lies at its link addresses. */
static void place_images(struct recording *recording, bool has_mappings)
{
    struct input_storage *storage = recording->storage;
    VECTOR_EACH (given, &storage->images) {
        if (has_mappings && !given->has_address)
            code_files_add_stand_in(storage->code, given->image);
        else
            processes_place_image(recording->processes, given->image, given->address);
    }
    processes_seal_placed(recording->processes);
}

/* `perf archive` puts its file beside the recording. */
static void use_archive_beside(struct recording *recording, const char *path,
                               struct warnings *warnings)
{
    char *archive = xasprintf("%s.tar.bz2", path);
    struct stat status;
    struct error error;
    if (stat(archive, &status) == 0 &&
        !code_files_use_archive(recording->storage->code, archive, &error))
        warnings_add(warnings, NULL, "%s", error.message);
    free(archive);
}

/* Our recorder keeps its own command line, as perf does. */
static void read_trigger(struct recording *recording)
{
    struct cursor words = recording->perfdata->features[PERF_FEATURE_CMDLINE];
    const char *last = "";
    for (uint32_t count = cursor_u32(&words);
         count-- && !words.overrun && strcmp(last, "--") != 0;) {
        const char *word = perf_feature_read_string(&words);
        const char *value = strcmp(last, "--trigger") == 0         ? word
                            : text_starts_with(word, "--trigger=") ? strchr(word, '=') + 1
                                                                   : NULL;
        if (value && !recording->trigger)
            recording->trigger = xstrdup(value);
        recording->is_slow_trigger |= text_starts_with(word, "--slower-than");
        last = word;
    }
}

static bool open_perfdata(struct recording *recording, const struct input_options *options,
                          struct warnings *warnings, struct error *error)
{
    struct input_storage *storage = recording->storage;
    VECTOR(struct cursor) parts = {0};
    vector_push(&parts, recording_bytes(recording));
    VECTOR_EACH (file, &storage->files)
        if (text_starts_with(file->name, STORAGE_MAIN_FILE "."))
            vector_push(&parts, file->bytes);
    recording->perfdata =
        perfdata_open(recording->name, parts.items, parts.count, options->workers, warnings, error);
    vector_free(&parts);
    if (!recording->perfdata)
        return false;
    storage->form = recording->perfdata->is_pipe ? "perf.data (pipe)"
                    : storage->files.count > 1   ? "perf.data (directory)"
                                                 : "perf.data";
    read_trigger(recording);
    struct cursor folder_version = recording->perfdata->features[PERF_FEATURE_DIR_FORMAT];
    if (cursor_u64(&folder_version) && storage->files.count == 1)
        warnings_add(warnings, "name the folder, and keep all its files",
                     "%s lacks the data.N files that hold most of its records", recording->name);
    code_files_use_kcore(storage->code, storage_file(storage, "kcore_dir/kcore"),
                         storage_file(storage, "kcore_dir/kallsyms"));
    if (!options->symfs && !storage->pack)
        use_archive_beside(recording, options->path, warnings);
    place_images(recording, true);
    if (!perfdata_index(recording, storage->code, options, warnings, error))
        return false;
    jit_code_load(storage->jit, recording, options, warnings);
    code_files_check_stand_ins(storage->code, warnings);
    return true;
}

/* If timestamps are on, one follows every PSB. The first could be damaged, so a few are read. */
static bool has_timestamps(struct cursor bytes)
{
    const uint8_t *psb;
    for (int groups = 4; groups-- && (psb = packet_find_psb(bytes));) {
        bytes = cursor_from(bytes, (size_t)(psb - bytes.at) + PSB_SIZE);
        struct packet_reader reader = {.bytes = bytes};
        for (struct packet packet; packet_read(&reader, &packet) && packet.kind != PACKET_PSBEND;)
            if (packet.kind == PACKET_TSC)
                return true;
    }
    return false;
}

static void open_raw_pt(struct recording *recording, struct cursor bytes)
{
    const struct input_storage *storage = recording->storage;
    bool is_32_bit =
        storage->images.count && image_machine(storage->images.items->image) == MACHINE_X86;
    recording->source = SOURCE_PT;
    recording->pt.errata = ERRATA_ALL;
    recording->machine = is_32_bit ? MACHINE_X86 : MACHINE_X86_64;
    recording->clock = has_timestamps(bytes) ? TRACE_CLOCK_TICKS : TRACE_CLOCK_INSTRUCTIONS;
    struct trace_stream stream = {.cpu = -1, .pid = -1, .tid = -1};
    vector_push(&stream.chunks, (struct trace_chunk){.bytes = bytes.at, .size = bytes.left});
    vector_push(&recording->streams, stream);
}

static bool open_protocol(struct recording *recording, const struct input_options *options,
                          const char *protocol, struct warnings *warnings, struct error *error)
{
    struct cursor bytes = recording_bytes(recording);
    if (strcasecmp(protocol, "mtb") == 0) {
        recording->storage->form = "raw MTB";
        return mtb_open(recording, bytes, options, warnings, error);
    }
    recording->storage->form = "raw ITM";
    if (strcasecmp(protocol, "itm") == 0)
        return itm_open(recording, bytes, options, true, warnings, error);
    error_format(error, "--protocol takes mtb or itm, not '%s'", protocol);
    return error_hint(error, "for an ETM's trace, give --core or --etm in its place");
}

static bool open_bare_file(struct recording *recording, const struct input_options *options,
                           struct warnings *warnings, struct error *error)
{
    struct input_storage *storage = recording->storage;
    struct cursor bytes = recording_bytes(recording);
    place_images(recording, false);
    if (gotrace_has_magic(bytes)) {
        storage->form = "Go execution trace";
        recording->source = SOURCE_GO_TRACE;
        gotrace_find_wall_clock(recording);
        return true;
    }
    if (image_is_elf(bytes)) {
        error_format(error, "%s is a program, not a recording", recording->name);
        return error_hint(error, "record it with 'backtrail record', or pass it with --image");
    }
    bool is_described = options->core || options->etm.count;
    if (options->protocol || (options->wants_itm && !is_described))
        return open_protocol(recording, options, options->protocol ? options->protocol : "itm",
                             warnings, error);
    if (text_lines_is_text(bytes) && !coresight_is_text_dump(bytes)) {
        error_format(error, "%s is not a recording: it is text, and no hex dump", recording->name);
        return error_hint(error, KINDS_OF_INPUT);
    }
    bool is_intel = options->core && pt_is_processor(options->core);
    if (is_intel || (!options->etm.count && packet_find_psb(bytes))) {
        storage->form = "raw Intel PT";
        open_raw_pt(recording, bytes);
        return true;
    }
    if (!is_described && !text_lines_is_text(bytes)) {
        storage->form = "raw ITM";
        bool is_read = itm_open(recording, bytes, options, false, warnings, error);
        if (!is_read || recording->itm)
            return is_read;
        coresight_close(recording->coresight);
        recording->coresight = NULL;
    }
    if (coresight_is_dump(bytes, options)) {
        storage->form = "raw CoreSight";
        return coresight_open_dump(recording, bytes, options, warnings, error);
    }
    if (bytes.left < 8 && memcmp(bytes.at, PERF_MAGIC, bytes.left) == 0)
        error_format(error, "%s is cut short, in its first bytes", recording->name);
    else
        error_format(error, "%s is not a recording", recording->name);
    return error_hint(error, KINDS_OF_INPUT);
}

/* What the user says of an Intel processor overrides the recording. */
static bool describe_pt(struct recording *recording, const struct input_options *options,
                        struct warnings *warnings, struct error *error)
{
    if (recording->source != SOURCE_PT)
        return true;
    if (options->core && !pt_is_processor(options->core))
        warnings_add(warnings, "give the family and model from /proc/cpuinfo, such as 6/85",
                     "--core %s is no Intel processor, and is ignored", options->core);
    else if (options->core)
        recording->pt.errata = pt_errata_of(options->core);
    if (!options->address_filter || pt_filter_parse(options->address_filter, &recording->pt.filter))
        return true;
    error_format(error, "cannot read --address-filter '%s'", options->address_filter);
    return error_hint(error, "give up to four of 'filter START/SIZE', with commas between them");
}

/* What only a microcontroller's trace has. */
static bool describe_board(struct recording *recording, const struct input_options *options,
                           struct error *error)
{
    if (options->protocol && !recording->mtb && !recording->itm) {
        error_format(error, "--protocol is for raw dumps");
        return error_hint(error, "%s describes itself: leave it out", recording->name);
    }
    if (recording->source == SOURCE_CORESIGHT && !recording->perfdata)
        itm_open_beside(recording);
    recording->emulated |= options->is_emulated;
    if (options->trigger && !recording->trigger)
        recording->trigger = xstrdup(options->trigger);
    if (options->is_cut)
        recording_add_caveat(
            recording, "incomplete: the probe failed before it had read the end of the trace");
    uint64_t comparator = 0;
    if (options->task_watch &&
        (!text_parse_number(options->task_watch, &comparator) || comparator > 3))
        return error_set(error, "--task-watch takes a DWT comparator from 0 to 3, not '%s'",
                         options->task_watch);
    recording->task_watch = options->task_watch ? (int)comparator : -1;
    struct fault_registers registers = {0};
    if (options->fault && !fault_registers_parse(options->fault, &registers, error))
        return false;
    recording->fault = fault_describe(&registers);
    return true;
}

static bool open_content(struct recording *recording, const struct input_options *options,
                         bool as_snapshot, struct warnings *warnings, struct error *error)
{
    VECTOR_EACH (argument, &options->images)
        if (!storage_load_image(recording->storage, *argument, error))
            return false;
    if (as_snapshot) {
        recording->storage->form = "Arm snapshot";
        place_images(recording, false);
        return coresight_open_snapshot(recording, options->path, options, warnings, error) &&
               describe_board(recording, options, error);
    }
    if (!recording_bytes(recording).left) {
        error_format(error, "%s is empty", recording->name);
        return error_hint(error, "its recorder or a copy may have failed: record again");
    }
    bool good = perfdata_has_magic(recording_bytes(recording))
                    ? open_perfdata(recording, options, warnings, error)
                    : open_bare_file(recording, options, warnings, error);
    return good && describe_pt(recording, options, warnings, error) &&
           describe_board(recording, options, error);
}

static bool open_pack(struct recording *recording, const struct input_options *options,
                      struct warnings *warnings, struct error *error)
{
    struct unpacked unpacked;
    bool good = pack_open(recording->storage, recording->name, options, &unpacked, error) &&
                open_content(recording, &unpacked.options, unpacked.is_snapshot, warnings, error);
    pack_remove_unpacked(&unpacked);
    return good;
}

/* --symfs takes a folder, or the file that `perf archive` wrote. */
static bool check_symfs(struct recording *recording, const char *symfs, struct error *error)
{
    struct stat status;
    if (symfs && stat(symfs, &status) != 0)
        return error_set(error, "cannot use --symfs %s: %s", symfs, strerror(errno));
    return !symfs || S_ISDIR(status.st_mode) ||
           code_files_use_archive(recording->storage->code, symfs, error);
}

/* Its folder, or the text file in it that lists the rest. */
static bool is_snapshot(const char *path)
{
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) != 0)
        return false;
    if (S_ISDIR(status.st_mode))
        return coresight_is_snapshot(path);
    struct mapped_file file;
    struct error error;
    if (!file_map(&file, path, &error) || !file.size)
        return false;
    size_t size = LESSER(file.size, 4096);
    const char *heading = "[snapshot]";
    bool found = !memchr(file.bytes, 0, size) && memmem(file.bytes, size, heading, strlen(heading));
    file_unmap(&file);
    return found;
}

static bool open_input(struct recording *recording, const struct input_options *options,
                       struct warnings *warnings, struct error *error)
{
    if (!check_symfs(recording, options->symfs, error))
        return false;
    if (is_snapshot(options->path))
        return open_content(recording, options, true, warnings, error);
    if (!storage_load(recording->storage, options->path, recording->name, error))
        return false;
    struct cursor bytes = recording_bytes(recording);
    return !perfdata_has_magic(bytes) && tar_is_likely(bytes)
               ? open_pack(recording, options, warnings, error)
               : open_content(recording, options, false, warnings, error);
}

uint64_t recording_code_time(const struct recording *recording, uint32_t fragment, uint64_t time)
{
    if (recording->shares_kernel_clock)
        return time;
    uint64_t collected = fragment ? coresight_collection_time(recording, fragment - 1) : 0;
    return collected ? collected : UINT64_MAX - 1;
}

static void apply_pt_frequency(struct recording *recording, uint64_t hertz)
{
    if (recording->source != SOURCE_PT || recording->clock != TRACE_CLOCK_TICKS || !hertz)
        return;
    /* The conversion multiplies `shift` bits by `mult`, and the product must fit. */
    struct time_conversion *conversion = &recording->conversion;
    for (conversion->shift = 31;; conversion->shift--) {
        conversion->mult = (UINT64_C(1000000000) << conversion->shift) / hertz;
        if (!(conversion->mult >> (64 - conversion->shift)))
            break;
    }
    recording->clock = TRACE_CLOCK_NS;
}

static void add_options(struct fingerprint *fingerprint, const struct input_options *options)
{
    const char *const texts[] = {options->path,     options->symfs,         options->event,
                                 options->core,     options->write_pointer, options->address_filter,
                                 options->protocol, options->task_watch};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        fingerprint_add_text(fingerprint, texts[i]);
    VECTOR_EACH (image, &options->images)
        fingerprint_add_text(fingerprint, *image);
    fingerprint_add_number(fingerprint, options->clock_hz);
    VECTOR_EACH (setting, &options->etm)
        fingerprint_add_text(fingerprint, *setting);
}

struct recording *recording_open(const struct input_options *options, struct warnings *warnings,
                                 struct error *error)
{
    struct recording *recording = xcalloc(1, sizeof *recording);
    recording->name = xstrdup(strcmp(options->path, "-") ? options->path : "standard input");
    recording->storage = storage_new(options->symfs);
    recording->processes = processes_new();
    fingerprint_begin(&recording->fingerprint);
    bool is_open = open_input(recording, options, warnings, error);
    fingerprint_end(&recording->fingerprint);
    add_options(&recording->fingerprint, options);
    if (!is_open || !profiled_event_choose(recording, options->event, error)) {
        recording_close(recording);
        return NULL;
    }
    processes_seal(recording->processes);
    const struct pack *pack = recording->storage->pack;
    apply_pt_frequency(recording, pack && !options->clock_hz ? pack->clock_hz : options->clock_hz);
    return recording;
}

void recording_close(struct recording *recording)
{
    if (!recording)
        return;
    coresight_close(recording->coresight);
    mtb_free(recording->mtb);
    itm_free(recording->itm);
    free(recording->fault);
    free(recording->trigger);
    VECTOR_EACH (stream, &recording->streams)
        vector_free(&stream->chunks);
    vector_free(&recording->streams);
    schedule_free(recording->schedule);
    VECTOR_EACH (caveat, &recording->caveats)
        free(*caveat);
    vector_free(&recording->caveats);
    processes_free(recording->processes);
    perfdata_close(recording->perfdata);
    storage_free(recording->storage);
    free(recording->name);
    free(recording);
}

void recording_add_caveat(struct recording *recording, const char *text)
{
    vector_push(&recording->caveats, xstrdup(text));
}

uint64_t recording_date(const struct recording *recording, uint64_t time)
{
    return recording->has_wall_clock && time ? time + (uint64_t)recording->wall_clock_offset : 0;
}

struct cursor recording_bytes(const struct recording *recording)
{
    return storage_file(recording->storage, STORAGE_MAIN_FILE);
}
