#include "reconstruct/gotrace/request.h"
#include "reconstruct/reconstruct.h"

bool reconstruct_merge_go_trace(struct timeline *timeline, const char *path, const char *task,
                                const char *region, struct view *view, struct warnings *warnings,
                                struct error *error)
{
    if (timeline->recording->source != SOURCE_GO_TRACE)
        return error_set(error, "cannot merge %s with a branch trace yet", path);
    if (!task && !region)
        return true;
    struct request request = {view->from, view->until ? view->until : UINT64_MAX, {0}};
    if (!request_find(timeline->recording, task, region, &request, warnings, error))
        return false;
    view->from = request.from;
    view->until = request.until;
    VECTOR_EACH (id, &request.goroutines)
        vector_push(&view->goroutines.ids, *id);
    vector_free(&request.goroutines);
    return true;
}
