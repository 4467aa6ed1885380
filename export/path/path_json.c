#include "export/description.h"
#include "export/names.h"
#include "export/path/path_names.h"
#include "export/path/path_report.h"
#include "export/stack_json.h"

void path_json_write(struct page *page, const struct critical_path *path)
{
    const struct timeline *timeline = &path->timeline;
    struct json json = {.out = &page->text};
    json_begin_object(&json, NULL);
    description_json(&json, timeline);
    json_string(&json, "function", path->title);
    json_number(&json, "offset", path->call.time - timeline->start);
    json_number(&json, "duration", path->call.duration);
    json_begin_array(&json, "segments");
    VECTOR_EACH (segment, &path->segments) {
        json_begin_object(&json, NULL);
        json_number(&json, "offset", segment->time - timeline->start);
        json_number(&json, "duration", segment->duration);
        description_json_track(&json, &timeline->tracks.items[segment->track]);
        json_string(&json, "state", path_state_name(segment->state));
        json_string(&json, "reason", segment->reason);
        json_string(&json, "link", certainty_name(segment->link));
        json_bool(&json, "stack_at_end", segment->is_stack_later && segment->stack);
        stack_json_write(&json, timeline, segment->stack);
        json_end_object(&json);
        page_flush_if_full(page);
    }
    json_end_array(&json);
    json_end_object(&json);
}
