/* Lists the events of an ITM. Text is joined into lines for people, and left as writes in JSON. */
#include "decode/itm.h"

#include "base/json.h"
#include "base/memory.h"
#include "export/dump/code.h"
#include "export/dump/listing.h"
#include "export/durations.h"
#include "export/names.h"
#include "image/cortex_m.h"

#include <inttypes.h>

enum {
    MAX_LINE = 256
};

struct itm_lister {
    const struct listing *listing;
    struct buffer out;
    struct json json;
    struct code_text *code;
    struct buffer line;
    struct itm_event line_start;
};

static const char *const kind_names[] = {"software", "exception", "pc",
                                         "data",     "overflow",  "damage"};
static const char *const action_names[] = {NULL, "enter", "exit", "return"};

static void put_json(struct json *json, const struct itm_event *event)
{
    json_begin_object(json, NULL);
    json_string(json, "kind", kind_names[event->kind]);
    json_number(json, "time", event->time);
    bool has_port = event->kind == ITM_SOFTWARE || event->kind == ITM_DATA;
    duration_json(json, "port", has_port ? event->port : DURATION_UNKNOWN);
    duration_json(json, "value", event->has_value ? event->value : DURATION_UNKNOWN);
    duration_json(json, "pc", event->has_pc ? event->pc : DURATION_UNKNOWN);
    if (event->size)
        json_number(json, "size", event->size);
    if (event->kind == ITM_EXCEPTION)
        json_string(json, "action", action_names[event->action]);
    if (event->kind == ITM_DATA && event->has_value)
        json_string(json, "access", event->is_write ? "write" : "read");
    if (event->has_address)
        json_number(json, "address", event->address);
    json_number(json, "offset", event->offset);
    json_end_object(json);
}

static void begin_row(struct itm_lister *lister, const struct itm_event *event)
{
    buffer_printf(&lister->out, "%14" PRIu64 " %-9s ", event->time, kind_names[event->kind]);
}

static void end_line(struct itm_lister *lister)
{
    if (!lister->line.size)
        return;
    begin_row(lister, &lister->line_start);
    buffer_printf(&lister->out, "port %u: ", lister->line_start.port);
    text_append_harmless(&lister->out, buffer_string(&lister->line));
    buffer_u8(&lister->out, '\n');
    lister->line.size = 0;
}

static void add_text(struct itm_lister *lister, const struct itm_event *event)
{
    if (event->port != lister->line_start.port)
        end_line(lister);
    for (unsigned i = 0; i < event->size; i++) {
        uint8_t byte = (uint8_t)(event->value >> 8 * i);
        if (!lister->line.size)
            lister->line_start = *event;
        if (!itm_ends_line(byte))
            buffer_u8(&lister->line, byte);
        if (itm_ends_line(byte) || lister->line.size == MAX_LINE)
            end_line(lister);
    }
}

static void put_pc(struct itm_lister *lister, uint32_t pc)
{
    const struct address_space *space =
        recording_space(lister->listing->recording, -1, UINT64_MAX - 1);
    struct code_moment moment = {space, UINT64_MAX - 1,
                                 address_space_epoch(space, UINT64_MAX - 1).id};
    buffer_printf(&lister->out, "0x%08x", pc);
    if (!address_space_find(space, pc, moment.time))
        return;
    buffer_u8(&lister->out, ' ');
    code_text_place(lister->code, &moment, pc, &lister->out);
}

static void put_row(struct itm_lister *lister, const struct itm_event *event)
{
    struct buffer *out = &lister->out;
    end_line(lister);
    begin_row(lister, event);
    if (event->kind == ITM_SOFTWARE)
        buffer_printf(out, "port %u: 0x%0*x", event->port, 2 * event->size, event->value);
    else if (event->kind == ITM_EXCEPTION)
        buffer_printf(out, "%s %s", action_names[event->action],
                      event->value ? cortex_m_exception_name(event->value).text : "to the program");
    else if (event->kind == ITM_PC && !event->has_pc)
        buffer_text(out, "asleep");
    else if (event->kind == ITM_DAMAGE)
        buffer_printf(out, "%s at offset %" PRIu64, counted(event->value, "byte").text,
                      event->offset);
    else if (event->kind == ITM_DATA)
        buffer_printf(out, "watch %u:", event->port);
    if (event->kind == ITM_DATA && event->has_value)
        buffer_printf(out, " %s 0x%0*x", event->is_write ? "write" : "read", 2 * event->size,
                      event->value);
    if (event->has_address)
        buffer_printf(out, " at offset 0x%04x", event->address);
    if (event->has_pc) {
        buffer_text(out, event->kind == ITM_DATA ? " by " : "");
        put_pc(lister, event->pc);
    }
    buffer_u8(out, '\n');
}

static void list_event(void *context, const struct itm_event *event)
{
    struct itm_lister *lister = context;
    const struct listing *listing = lister->listing;
    if (event->time < listing->view->from ||
        (listing->view->until && event->time > listing->view->until))
        return;
    if (listing->is_json)
        put_json(&lister->json, event);
    else if (itm_event_is_text(event))
        add_text(lister, event);
    else
        put_row(lister, event);
    output_drain_if_full(listing->output, &lister->out);
}

bool listing_itm(const struct listing *listing, struct error *error)
{
    const struct recording *recording = listing->recording;
    if (!recording->itm) {
        error_format(error, "%s holds no ITM trace", recording->name);
        return error_hint(error, "for a raw capture that should, pass --protocol itm");
    }
    struct itm_lister lister = {listing, .code = code_text_new(MACHINE_ARM, false, error)};
    if (!lister.code)
        return false;
    lister.json.out = &lister.out;
    if (listing->is_json) {
        json_begin_object(&lister.json, NULL);
        json_string(&lister.json, "clock",
                    recording->itm->frequency        ? "ns"
                    : recording->itm->has_timestamps ? "ticks"
                    : recording->itm->has_samples    ? "samples"
                                                     : "events");
        json_bool(&lister.json, "emulated", recording->emulated);
        json_begin_array(&lister.json, "events");
    }
    itm_each_event(recording->itm, list_event, &lister);
    end_line(&lister);
    if (listing->is_json) {
        json_end_array(&lister.json);
        json_end_object(&lister.json);
    }
    output_drain(listing->output, &lister.out);
    buffer_free(&lister.out);
    buffer_free(&lister.line);
    code_text_free(lister.code);
    return true;
}
