/* Stands between a log and its reader, and cuts a goroutine's frames where its pprof labels change,
 * as a window cuts them at its edges. Under the new labels they begin again, with unseen entries.
 * With a filter, the frames, flow and changes of labels outside it are dropped. */
#ifndef QUERY_LABEL_CUTTER_H
#define QUERY_LABEL_CUTTER_H

#include "query/view.h"
#include "reconstruct/store/log_reader.h"

/* log_play, through a cutter if the plan needs one. That also gives `sink` the LOG_STATES. */
void label_cutter_play(const struct timeline *timeline, const struct view_plan *plan,
                       const struct timeline_log *log, struct log_selection selection,
                       struct timeline_sink *sink);

#endif
