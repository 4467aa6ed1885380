#include "query/view.h"

bool view_selects_track(const struct view *view, const struct track *track)
{
    if (!id_list_selects(&view->pids, (uint32_t)track->pid))
        return false;
    if (track_is_scheduled(track))
        return id_list_selects(&view->goroutines, track->id);
    return track->kind == TRACK_RUNTIME ||
           (!view->goroutines.ids.count && view_selects_place(view, track, -1));
}

bool view_selects_place(const struct view *view, const struct track *thread, int32_t cpu)
{
    if (thread->kind == TRACK_CORE)
        return !view->tids.ids.count && id_list_selects(&view->cpus, thread->id);
    return id_list_selects(&view->tids, thread->id) &&
           (cpu < 0 || id_list_selects(&view->cpus, (uint64_t)cpu));
}

bool view_selects_flow(const struct view *view, const struct timeline *timeline,
                       const struct timeline_event *event)
{
    if ((view->only_track && event->track != view->only_track) ||
        (view->cast && !view->cast->has[event->track]))
        return false;
    const struct track *tracks = timeline->tracks.items;
    return !view_has_ids(view) ||
           (view_selects_track(view, &tracks[event->track]) &&
            (!event->thread || view_selects_place(view, &tracks[event->thread], event->cpu)));
}

bool view_selects_thread(const struct view *view, int32_t pid, uint64_t tid, int32_t cpu)
{
    return !view->goroutines.ids.count && id_list_selects(&view->pids, (uint32_t)pid) &&
           id_list_selects(&view->tids, tid) && id_list_selects(&view->cpus, (uint32_t)cpu);
}
