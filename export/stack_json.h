/* A stack, as the JSON of `report` and `compare` has it. */
#ifndef EXPORT_STACK_JSON_H
#define EXPORT_STACK_JSON_H

#include "base/json.h"
#include "reconstruct/store/timeline.h"

/* Adds the key "stack" to the open object: up to 128 frames, innermost first. */
void stack_json_write(struct json *json, const struct timeline *timeline, uint32_t stack);
/* The keys of one of its frames. */
void stack_json_write_place(struct json *json, const struct source_frame *frame);

#endif
