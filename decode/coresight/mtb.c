#include "decode/coresight/mtb.h"

#include "base/memory.h"
#include "decode/coresight/input/capture.h"
#include "decode/storage.h"

enum {
    RECORD_SIZE = 8,
    MAX_NESTING = 256, /* of exceptions, by the levels of priority that a core can have */
};

struct mtb_record mtb_record_at(const struct mtb_trace *trace, size_t index)
{
    struct cursor bytes = cursor_from(trace->records, index * RECORD_SIZE);
    uint32_t from = cursor_u32(&bytes), to = cursor_u32(&bytes);
    return (struct mtb_record){from & ~1U, to & ~1U, trace->kinds[index], to & 1};
}

static size_t count_vectors(const struct mtb_trace *trace, uint32_t handler, unsigned *exception)
{
    size_t count = 0;
    for (unsigned i = CORTEX_M_RESET; handler && i < trace->vectors.count; i++)
        if (trace->vectors.handlers[i] == handler && !count++)
            *exception = i;
    return count;
}

unsigned mtb_exception_of(const struct mtb_trace *trace, uint32_t handler)
{
    unsigned exception = 0;
    return count_vectors(trace, handler, &exception) == 1 ? exception : 0;
}

/* A return to a handler's first instruction is a tail chain, unless that handler was interrupted
 * there. Telling which takes the open exceptions, so it is done once, from the start. */
static void classify(struct mtb_trace *trace)
{
    uint32_t resumes[MAX_NESTING];
    size_t depth = 0;
    trace->kinds = xcalloc(trace->count + 1, 1);
    for (size_t i = 0; i < trace->count; i++) {
        struct mtb_record record = mtb_record_at(trace, i);
        bool is_exceptional = trace->records.at[i * RECORD_SIZE] & 1;
        unsigned exception;
        bool enters_handler = is_exceptional && count_vectors(trace, record.to, &exception);
        if (!is_exceptional) {
            record.kind = cortex_m_is_return_code(record.to) ? MTB_LEAVE : MTB_BRANCH;
        } else if (!cortex_m_is_return_code(record.from)) {
            record.kind = record.from == record.to && !enters_handler ? MTB_HALT : MTB_EXCEPTION;
        } else {
            bool is_awaited = depth && resumes[(depth - 1) % MAX_NESTING] == record.to;
            record.kind = enters_handler && !is_awaited ? MTB_TAIL_CHAIN : MTB_RESUME;
        }
        if (record.kind == MTB_EXCEPTION)
            resumes[depth++ % MAX_NESTING] = record.from;
        depth -= record.kind == MTB_RESUME && depth;
        trace->kinds[i] = (uint8_t)record.kind;
    }
}

static bool is_blank(const uint8_t *record)
{
    static const uint8_t zeros[RECORD_SIZE];
    return memcmp(record, zeros, RECORD_SIZE) == 0;
}

/* A buffer that still begins with the start of tracing has not wrapped, and what follows its write
 * pointer is left over from before. */
static bool order_records(struct recording *recording, struct cursor *bytes,
                          const char *write_pointer, struct error *error)
{
    uint64_t offset = 0;
    if (write_pointer && (!text_parse_number(write_pointer, &offset) ||
                          offset / RECORD_SIZE > bytes->left / RECORD_SIZE)) {
        error_format(error, "--write-pointer %s is not an offset in the %zu bytes of %s",
                     write_pointer, bytes->left, recording->name);
        return error_hint(error, "give the MTB's POSITION register, modulo the size of the buffer");
    }
    bool has_wrapped = offset & 4 || !(bytes->at[4] & 1);
    offset -= offset % RECORD_SIZE;
    if (offset && !has_wrapped)
        bytes->left = offset;
    else if (!capture_unwrap(recording->coresight, bytes, offset, error))
        return false;
    while (bytes->left && is_blank(bytes->at))
        cursor_bytes(bytes, RECORD_SIZE);
    while (bytes->left && is_blank(bytes->at + bytes->left - RECORD_SIZE))
        bytes->left -= RECORD_SIZE;
    return true;
}

bool mtb_open(struct recording *recording, struct cursor bytes, const struct input_options *options,
              struct warnings *warnings, struct error *error)
{
    struct coresight *holder = trace_new(recording, CORESIGHT_DUMP);
    if (!capture_read_text(holder, &bytes, recording->name, warnings, error))
        return false;
    if (bytes.left % RECORD_SIZE && bytes.left > RECORD_SIZE)
        warnings_add(warnings, "an MTB record has 8 bytes: check the size of the dump",
                     "%s ends in part of a record, which is ignored", recording->name);
    bytes.left -= bytes.left % RECORD_SIZE;
    if (bytes.left && !order_records(recording, &bytes, options->write_pointer, error))
        return false;
    if (!bytes.left) {
        error_format(error, "%s holds no MTB record", recording->name);
        return error_hint(error, "check that MASTER enabled tracing, and that this is its buffer");
    }
    struct mtb_trace *trace = recording->mtb = xcalloc(1, sizeof *trace);
    trace->records = bytes;
    trace->count = bytes.left / RECORD_SIZE;
    VECTOR_EACH (given, &recording->storage->images)
        if (!trace->vectors.count)
            vector_table_find(given->image, given->address, &trace->vectors);
    classify(trace);
    recording->source = SOURCE_MTB;
    recording->machine = MACHINE_ARM;
    trace_choose_clock(recording, options->clock_hz, warnings);
    return true;
}

void mtb_free(struct mtb_trace *trace)
{
    if (trace)
        free(trace->kinds);
    free(trace);
}
