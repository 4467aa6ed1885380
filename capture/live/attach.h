/* Opens all the events of a recording on its target, with rings as large as are allowed. */
#ifndef CAPTURE_LIVE_ATTACH_H
#define CAPTURE_LIVE_ATTACH_H

#include "capture/file/record_file.h"
#include "capture/flight/trigger.h"
#include "capture/target/target.h"

/* Fills `setup->events` and `trigger`. The events are left disabled. */
bool attach_events(struct record_setup *setup, struct target *target, struct trigger *trigger,
                   struct warnings *warnings, struct error *error);
/* The bytes of records that the flight recorder should keep for each CPU. */
size_t attach_history_size(const struct record_setup *setup);

#endif
