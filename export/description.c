#include "export/description.h"

#include "base/memory.h"
#include "export/names.h"

enum {
    JSON_VERSION = 1
};

void description_append_caveats(struct buffer *out, const struct timeline *timeline)
{
    VECTOR_EACH (caveat, &timeline->caveats) {
        buffer_text(out, "note: ");
        name_append(out, string_table_text(&timeline->strings, *caveat), NAME_LIMIT);
        buffer_u8(out, '\n');
    }
}

void description_json(struct json *json, const struct timeline *timeline)
{
    json_number(json, "version", JSON_VERSION);
    json_string(json, "source", trace_source_name(timeline->recording->source));
    json_bool(json, "emulated", timeline->recording->emulated);
    json_string(json, "clock", clock_name(timeline->recording->clock));
    json_string(json, "unit", cost_unit(timeline));
    uint64_t date = recording_date(timeline->recording, timeline->start);
    json_string(json, "date", date ? text_date(date).text : NULL);
    json_begin_array(json, "caveats");
    VECTOR_EACH (caveat, &timeline->caveats)
        json_string(json, NULL, string_table_text(&timeline->strings, *caveat));
    json_end_array(json);
}

void description_json_track(struct json *json, const struct track *track)
{
    json_signed(json, "pid", track->pid);
    json_number(json, track_kind_name(track->kind), track->id);
    if (track_is_scheduled(track))
        json_string(json, "identity", certainty_name(track->identity));
}

char *description_of_thinning(const struct query *query, const char *noun)
{
    enum trace_clock clock = query->timeline->recording->clock;
    return xasprintf("thinned to fit %s: calls shorter than %s%s%s are folded into their callers",
                     counted(query->view.max_slices, noun).text,
                     amount_text(query->timeline, query->plan.min_duration).text,
                     clock == TRACE_CLOCK_NS ? "" : " ",
                     clock == TRACE_CLOCK_NS ? "" : clock_name(clock));
}

char *description_of_crowding(const struct row_budget *rows)
{
    return xasprintf("only the %s goroutines that ran longest have rows; %s more are shown only on "
                     "their threads",
                     text_count(rows->kept).text, text_count(rows->left_out).text);
}
