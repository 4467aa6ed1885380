/* What every answer says of its recording. */
#ifndef EXPORT_DESCRIPTION_H
#define EXPORT_DESCRIPTION_H

#include "base/json.h"
#include "query/budget.h"
#include "reconstruct/store/timeline.h"

/* A line for each caveat, as every answer on a terminal begins. */
void description_append_caveats(struct buffer *out, const struct timeline *timeline);

/* The keys that every JSON report has: its version, source, clock and caveats. */
void description_json(struct json *json, const struct timeline *timeline);
/* The keys that name a track: "pid", and its kind with its id, and "identity" if it is scheduled.
 */
void description_json_track(struct json *json, const struct track *track);

/* The caveats for a query that was thinned to its budget of `noun`s, and for goroutines that have
 * no rows. The caller frees them. */
char *description_of_thinning(const struct query *query, const char *noun);
char *description_of_crowding(const struct row_budget *rows);

#endif
