#include "reconstruct/rtos/task_watch.h"

#include "base/memory.h"
#include "base/sorted.h"
#include "image/symbols/symbols.h"
#include "reconstruct/rtos/kernels.h"

enum {
    COMPARATORS = 4,
    MAX_DISTANCE = 400, /* in instructions */
    MARGIN = 3,
};

struct watch_search {
    const struct address_space *space;
    uint64_t writes[COMPARATORS], by_scheduler[COMPARATORS];
};

static void count_write(void *context, const struct itm_event *event)
{
    struct watch_search *search = context;
    if (!task_watch_saw(event->port, event) || !event->has_pc || event->size != 4)
        return;
    const struct mapping *mapping = address_space_find(search->space, event->pc, UINT64_MAX - 1);
    struct mapped_code code = mapping ? mapping_code(mapping) : (struct mapped_code){0};
    const struct symbol *symbol = code.image ? symbols_at(code.image, event->pc - code.bias) : NULL;
    search->writes[event->port]++;
    search->by_scheduler[event->port] +=
        symbol && symbol->name && kernel_switch_named(symbol->name);
}

int task_watch_find(const struct recording *recording)
{
    if (recording->task_watch >= 0)
        return recording->task_watch;
    struct watch_search search = {.space = recording_space(recording, -1, UINT64_MAX - 1)};
    itm_each_event(recording->itm, count_write, &search);
    int found = -1;
    for (int i = 0; i < COMPARATORS; i++) {
        if (search.by_scheduler[i] <= search.writes[i] / 2)
            continue;
        if (found >= 0) /* a scheduler writes other things too */
            return -1;
        found = i;
    }
    return found;
}

struct write_reader {
    int comparator;
    struct itm_places places;
    struct task_writes writes;
};

static uint64_t point_of(size_t span, uint64_t instructions)
{
    return (uint64_t)span << 32 | LESSER(instructions, UINT32_MAX);
}

static void place_write(void *context, const struct itm_event *event)
{
    struct write_reader *reader = context;
    const struct itm_place *place = itm_place_of(&reader->places, event);
    bool is_write = task_watch_saw(reader->comparator, event);
    if (place && (is_write || event->kind >= ITM_OVERFLOW))
        vector_push(&reader->writes.list,
                    (struct task_write){point_of(place->span, place->instructions),
                                        is_write ? event->value : 0});
}

struct task_writes task_writes_read(const struct recording *recording,
                                    const struct span_list *spans)
{
    struct write_reader reader = {.comparator = recording->itm ? task_watch_find(recording) : -1};
    if (reader.comparator < 0)
        return reader.writes;
    reader.places = itm_place_frames(recording, spans);
    itm_each_event(recording->itm, place_write, &reader);
    vector_free(&reader.places.list);
    return reader.writes;
}

uint32_t task_writes_nearest(const struct task_writes *writes, size_t span, uint64_t instructions)
{
    uint64_t point = point_of(span, instructions), best = UINT64_MAX, rival = UINT64_MAX;
    size_t after = COUNT_UP_TO(&writes->list, point, point);
    uint32_t task = 0;
    for (size_t i = after - LESSER(after, 2); i < LESSER(after + 2, writes->list.count); i++) {
        const struct task_write *write = &writes->list.items[i];
        uint64_t distance = GREATER(point, write->point) - LESSER(point, write->point);
        if (write->task != task)
            rival = LESSER(rival, GREATER(distance, best));
        if (distance < best) {
            best = distance;
            task = write->task;
        }
    }
    return best <= MAX_DISTANCE && rival > best * MARGIN ? task : 0;
}
