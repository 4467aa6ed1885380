/* Turns the history of an emulated core into the moves that trace units see. */
#include "base/files/output.h"
#include "base/memory.h"
#include "capture/emulate/board/history.h"
#include "capture/emulate/board/units.h"
#include "capture/emulate/formatter.h"
#include "image/contents.h"

#include <strings.h>

enum {
    BATCH_SIZE = 64 * 1024
};

struct board_encoder {
    const struct image *firmware;
    struct board_capture *capture;
    void (*add)(struct board_unit *unit, const struct move *move);
    struct board_unit unit, watch, truth;
    struct output *truth_file; /* or NULL */
    struct buffer frames;
    bool has_failed, is_on;
    struct error *error;

    uint64_t count;
    uint32_t task;
    VECTOR(unsigned) exceptions;
};

/* The watch's packets go through the funnel at once, behind what the ETM has sent. */
static void drain(struct board_encoder *encoder)
{
    struct buffer *out = &encoder->unit.out;
    if (encoder->add == board_etm_add) {
        formatter_put_all(&encoder->frames, BOARD_ETM_ID, out);
        formatter_put_all(&encoder->frames, BOARD_ITM_ID, &encoder->watch.out);
        out = &encoder->frames;
    }
    encoder->has_failed = encoder->has_failed || !spool_append(&encoder->capture->spool, out->bytes,
                                                               out->size, encoder->error);
    out->size = 0;
    if (encoder->truth_file)
        output_drain(encoder->truth_file, &encoder->truth.out);
}

static void make_move(struct board_encoder *encoder, struct move move)
{
    move.count = encoder->count += move.instruction.size > 0;
    encoder->add(&encoder->unit, &move);
    if (encoder->add == board_etm_add && encoder->capture->has_task_watch)
        board_itm_add(&encoder->watch, &move);
    if (encoder->truth_file)
        board_truth_add(&encoder->truth, &move);
    if (encoder->watch.out.size || encoder->unit.out.size + encoder->truth.out.size >= BATCH_SIZE)
        drain(encoder);
}

static void arrive(struct board_encoder *encoder, uint32_t address)
{
    if (!encoder->is_on)
        make_move(encoder, (struct move){MOVE_START, .to = address});
    encoder->is_on = true;
}

/* The value is only read at the next entry. A kernel changes it in a handler, so the change goes
 * before the last return until then. */
static void notice_task(struct board_encoder *encoder, const struct step *step)
{
    do
        step++;
    while (step->kind == STEP_RUN);
    if (step->kind == STEP_RETURN || !step->task || step->task == encoder->task)
        return;
    encoder->task = step->task;
    make_move(encoder, (struct move){MOVE_TASK, .to = step->task});
}

static unsigned present_exception(const struct board_encoder *encoder)
{
    return encoder->exceptions.count ? *vector_last(&encoder->exceptions) : 0;
}

/* Where the core is after `step`; 0 if that is not known. */
static uint32_t address_after(const struct step *step)
{
    return step[1].kind == STEP_RETURN ? 0 : step[1].address;
}

static void leave_exception(struct board_encoder *encoder, const struct step *step,
                            struct move move)
{
    notice_task(encoder, step);
    move.code = step->address;
    move.exception = present_exception(encoder);
    encoder->exceptions.count -= encoder->exceptions.count > 0;
    move.kind = step[1].kind == STEP_CHAIN ? MOVE_CHAIN : MOVE_RETURN;
    if (move.kind == MOVE_CHAIN)
        vector_push(&encoder->exceptions, (++step)->detail);
    move.next_exception = present_exception(encoder);
    move.to = address_after(step);
    if (move.to)
        make_move(encoder, move);
    encoder->is_on = move.to;
}

static bool decode_at(const struct board_encoder *encoder, uint32_t address,
                      struct instruction *instruction)
{
    struct cursor code = image_bytes_at(encoder->firmware, address), word = code;
    if (!instruction_decode(ISA_THUMB, code, address, instruction))
        return false;
    if ((cursor_u32(&word) & 0xfff0ffff) == 0x8f60f3bf) /* an ISB takes an atom */
        instruction->branch = BRANCH_WAYPOINT;
    return true;
}

static void run(struct board_encoder *encoder, const struct step *step)
{
    /* An instruction that faults has begun, but does not count. */
    bool faults = step[1].kind == STEP_ENTRY && cortex_m_is_fault(step[1].detail) &&
                  step[1].address == step->detail;
    struct move move = {.from = step->address};
    for (; move.from <= step->detail; move.from += move.instruction.size) {
        bool is_last = move.from == step->detail;
        if (!decode_at(encoder, move.from, &move.instruction)) {
            encoder->is_on = false;
            return;
        }
        arrive(encoder, move.from);
        if (is_last && faults)
            return;
        if (is_last && step[1].kind == STEP_RETURN) {
            leave_exception(encoder, step + 1, move);
            return;
        }
        uint32_t next = move.from + move.instruction.size;
        bool is_branch =
            move.instruction.branch != BRANCH_NONE && move.instruction.branch != BRANCH_WAYPOINT;
        move.to = is_last ? address_after(step) : next;
        bool is_taken =
            move.to != next || (!move.instruction.conditional && move.instruction.target == next);
        move.kind = !is_branch ? MOVE_PLAIN : is_taken ? MOVE_BRANCH : MOVE_PASS;
        encoder->is_on = is_branch ? move.to : move.to == next;
        if (encoder->is_on || !is_branch)
            make_move(encoder, move);
    }
}

static void enter_exception(struct board_encoder *encoder, const struct step *step)
{
    vector_push(&encoder->exceptions, step->detail);
    if (!step->address || !address_after(step)) {
        encoder->is_on = false;
        return;
    }
    arrive(encoder, step->address);
    notice_task(encoder, step - 1);
    make_move(encoder, (struct move){MOVE_ENTRY, step->address, address_after(step),
                                     .exception = step->detail});
}

static bool encode(struct board_encoder *encoder, struct cursor history)
{
    for (const struct step *step = (const struct step *)history.at;
         step->kind != STEP_END && !encoder->has_failed; step++)
        if (step->kind == STEP_RUN)
            run(encoder, step);
        else if (step->kind == STEP_ENTRY && step > (const struct step *)history.at)
            enter_exception(encoder, step);
    drain(encoder);
    return !encoder->has_failed &&
           spool_finish(&encoder->capture->spool, &encoder->capture->trace, encoder->error);
}

static bool apply_setting(struct board_encoder *encoder, const char *name, const char *value,
                          struct variable *task_pointer, struct error *error)
{
    if (value && strcmp(name, "truth") == 0 && !encoder->truth_file)
        return (encoder->truth_file = output_open(value, 0600, error));
    if (value && strcmp(name, "task-pointer") == 0)
        return text_parse_number(value, &task_pointer->address) ||
               image_find_variable(encoder->firmware, value, task_pointer) ||
               error_set(error, "--emulate: the firmware has no variable %s", value);
    error_format(error, "--emulate: cannot use '%s' with --board", name);
    return error_hint(error, "the settings are truth=FILE and task-pointer=VARIABLE");
}

static bool read_options(struct board_encoder *encoder, const struct board_options *options,
                         struct variable *task_pointer, struct error *error)
{
    const char *protocol = options->protocol ? options->protocol : "etm";
    encoder->add = strcasecmp(protocol, "etm") == 0   ? board_etm_add
                   : strcasecmp(protocol, "mtb") == 0 ? board_mtb_add
                   : strcasecmp(protocol, "itm") == 0 ? board_itm_add
                                                      : NULL;
    if (!encoder->add)
        return error_set(error, "--protocol takes etm, mtb or itm, not '%s'", protocol);
    if (encoder->add == board_etm_add)
        buffer_text(&encoder->capture->unit, BOARD_ETM_REGISTERS);
    else
        encoder->capture->protocol = encoder->add == board_mtb_add ? "mtb" : "itm";
    char *text = xstrdup(options->variants ? options->variants : ""), *rest = text;
    bool is_read = true;
    for (char *value; is_read && (value = strsep(&rest, ","));) {
        const char *name = strsep(&value, "=");
        is_read = (!*name && !value) || apply_setting(encoder, name, value, task_pointer, error);
    }
    free(text);
    encoder->capture->has_task_watch = task_pointer->address && encoder->add != board_mtb_add;
    return is_read;
}

bool board_record_emulated(const struct board_options *options, struct board_capture *capture,
                           struct warnings *warnings, struct error *error)
{
    struct image *firmware = board_open_firmware(options->firmware, error);
    struct board_encoder encoder = {firmware, capture, .watch.watches_only = true, .error = error};
    struct variable task_pointer = {0};
    struct spool steps = {0};
    struct cursor history;
    bool is_made = firmware && read_options(&encoder, options, &task_pointer, error) &&
                   history_record(&steps, options, firmware, (uint32_t)task_pointer.address,
                                  capture, warnings, error) &&
                   spool_finish(&steps, &history, error) && encode(&encoder, history);
    if (!is_made)
        output_discard(encoder.truth_file);
    is_made = is_made && (!encoder.truth_file || output_commit(encoder.truth_file, error));
    struct buffer *buffers[] = {&encoder.unit.out, &encoder.watch.out, &encoder.truth.out,
                                &encoder.frames};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    vector_free(&encoder.exceptions);
    spool_free(&steps);
    image_close(firmware);
    return is_made;
}
