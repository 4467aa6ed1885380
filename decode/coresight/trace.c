#include "decode/coresight/trace.h"

#include "base/memory.h"
#include "decode/coresight.h"
#include "decode/coresight/frames.h"
#include "decode/coresight/opencsd.h"

#define WINDOW_SIZE ((size_t)16 * 1024)

struct coresight *trace_new(struct recording *recording, enum coresight_input input)
{
    recording->source = SOURCE_CORESIGHT;
    recording->clock = TRACE_CLOCK_INSTRUCTIONS;
    recording->coresight = xcalloc(1, sizeof *recording->coresight);
    recording->coresight->input = input;
    return recording->coresight;
}

struct spool *trace_new_spool(struct coresight *trace)
{
    vector_push(&trace->spools, (struct spool){0});
    return vector_last(&trace->spools);
}

void coresight_close(struct coresight *coresight)
{
    if (!coresight)
        return;
    VECTOR_EACH (file, &coresight->mapped)
        file_unmap(file);
    VECTOR_EACH (spool, &coresight->spools)
        spool_free(spool);
    VECTOR_EACH (path, &coresight->files)
        free(*path);
    vector_free(&coresight->mapped);
    vector_free(&coresight->spools);
    vector_free(&coresight->files);
    vector_free(&coresight->units);
    vector_free(&coresight->buffers);
    vector_free(&coresight->pieces);
    vector_free(&coresight->stale);
    vector_free(&coresight->holes);
    vector_free(&coresight->unsynced);
    vector_free(&coresight->aux);
    free(coresight);
}

const char *const *coresight_files(const struct recording *recording, size_t *count)
{
    *count = recording->coresight->files.count;
    return (const char *const *)recording->coresight->files.items;
}

bool trace_check_options(const struct recording *recording, const struct input_options *options,
                         struct error *error)
{
    if (!options->core && !options->etm.count && !options->write_pointer)
        return true;
    error_format(error, "--core, --etm and --write-pointer are for raw dumps");
    return error_hint(error, "%s describes its own trace units: leave them out", recording->name);
}

void trace_add_buffer(struct coresight *trace, struct trace_buffer buffer)
{
    struct cursor rest = buffer.bytes;
    bool ends_in_hole = buffer.before_hole, stops_unit = buffer.stops_unit;
    while (rest.left) {
        buffer.bytes = cursor_take(&rest, buffer.is_framed ? frames_find_barrier(rest) : rest.left);
        cursor_bytes(&rest, FRAME_SIZE);
        buffer.before_hole = ends_in_hole && !rest.left;
        buffer.stops_unit = stops_unit && !rest.left;
        if (buffer.bytes.left)
            vector_push(&trace->buffers, buffer);
        buffer.after_hole = true;
    }
}

void trace_finish(struct recording *recording, const struct input_options *options,
                  struct warnings *warnings)
{
    struct coresight *trace = recording->coresight;
    trace_index(trace);
    trace_choose_clock(recording, options->clock_hz, warnings);
    trace_find_holes(recording);
    bool has_a64 = false;
    VECTOR_EACH (unit, &trace->units) {
        has_a64 |= unit_is_v4(unit) && (unit->registers[TRCIDR2] & 31) == 8;
        bool has_loop_branches =
            unit->profile == PROFILE_M && unit_is_v4(unit) && unit_version(unit) >= 0x45;
        if (unit->size && has_loop_branches && ocsd_get_version() < 0x10800)
            warnings_add(warnings, "build backtrail with OpenCSD 1.8 or later",
                         "OpenCSD %s does not know the loop branches of Armv8.1-M (WLS, LE): flow "
                         "after one is decoded wrongly",
                         ocsd_get_version_str());
    }
    if (!recording->machine)
        recording->machine = has_a64 ? MACHINE_ARM64 : MACHINE_ARM;
}

void piece_reader_start(struct piece_reader *reader, const struct coresight *trace,
                        const struct piece *piece, bool with_overlap)
{
    const struct trace_buffer *buffer = &trace->buffers.items[piece->buffer];
    reader->window.size = 0;
    reader->rest = cursor_from(buffer->bytes, piece->offset);
    reader->skip = piece->skip;
    reader->left = piece->end - piece->start + (with_overlap ? piece->overlap : 0);
    reader->is_framed = buffer->is_framed;
    reader->id = piece->id;
    reader->wanted_id = trace->units.items[piece->unit].trace_id;
}

/* Returns how many bytes it added to the window. */
static size_t read_more(struct piece_reader *reader)
{
    struct buffer *window = &reader->window;
    size_t before = window->size;
    if (reader->before_frame)
        reader->before_frame(reader->context, reader->rest.at);
    size_t step = reader->before_frame ? FRAME_SIZE : WINDOW_SIZE;
    struct cursor block = cursor_take(&reader->rest, LESSER(reader->rest.left, step));
    if (reader->is_framed) {
        struct buffer *sources[TRACE_IDS] = {0};
        sources[reader->wanted_id] = window;
        frames_split(block, &reader->id, sources);
    } else {
        buffer_append(window, block.at, block.left);
    }
    size_t skipped = LESSER(reader->skip, window->size - before);
    size_t added = LESSER(reader->left, window->size - before - skipped);
    if (skipped)
        memmove(window->bytes + before, window->bytes + before + skipped, added);
    reader->skip -= skipped;
    reader->left -= added;
    window->size = before + added;
    return added;
}

bool piece_reader_next(struct piece_reader *reader, size_t keep)
{
    struct buffer *window = &reader->window;
    if (keep)
        memmove(window->bytes, window->bytes + window->size - keep, keep);
    window->size = keep;
    size_t added = 0;
    while (!added && reader->left && reader->rest.left)
        added = read_more(reader);
    return added > 0;
}

void piece_reader_free(struct piece_reader *reader)
{
    buffer_free(&reader->window);
}
