#include "export/stack_json.h"

#include "base/memory.h"
#include "export/names.h"

enum {
    MAX_FRAMES = 128
};

void stack_json_write_place(struct json *json, const struct source_frame *frame)
{
    json_string(json, "function", frame->function);
    json_string(json, "file", frame->file);
    json_number(json, "line", frame->line);
}

void stack_json_write(struct json *json, const struct timeline *timeline, uint32_t stack)
{
    struct source_frame frames[MAX_FRAMES];
    size_t count = stack_frames(timeline, stack, frames, COUNT_OF(frames));
    json_begin_array(json, "stack");
    for (size_t i = 0; i < count; i++) {
        json_begin_object(json, NULL);
        stack_json_write_place(json, &frames[i]);
        json_end_object(json);
    }
    json_end_array(json);
}
