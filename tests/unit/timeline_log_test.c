/* Holds a log to a plain array that gets the same events and amendments. */
#include "base/memory.h"
#include "reconstruct/store/log_reader.h"
#include "tests/support/unit.h"

struct entry {
    struct timeline_event event;
    uint64_t position;     /* to amend it by */
    uint64_t place, order; /* where it belongs */
};

struct model {
    struct timeline_sink sink;
    struct timeline_log *log;
    VECTOR(struct entry) entries;
    VECTOR(size_t) amendable;
    VECTOR(struct timeline_slot) slots;
    struct log_selection selection;
    size_t next;
    uint64_t time;
};

static uint64_t any_number(void)
{
    return ((uint64_t)mrand48() << 32 ^ (uint64_t)lrand48()) >> lrand48() % 64;
}

static struct timeline_event any_event(struct model *model, unsigned state_percent)
{
    static const uint8_t kinds[] = {TIMELINE_ENTER, TIMELINE_LEAVE, TIMELINE_FOLDED,
                                    TIMELINE_STRETCH, TIMELINE_SPAN_END};
    struct timeline_event event = {0};
    event.kind = lrand48() % 100 < state_percent ? (uint8_t)(TIMELINE_GAP + lrand48() % 16)
                                                 : kinds[lrand48() % 5];
    event.time = model->time += (uint64_t)lrand48() % 100;
    event.duration = (uint64_t)lrand48() >> lrand48() % 32;
    event.value = any_number();
    event.return_address = any_number();
    event.track = (uint32_t)any_number();
    event.thread = (uint32_t)(lrand48() % 70);
    event.other = (uint32_t)any_number();
    event.name = (uint32_t)any_number();
    event.stack = (uint32_t)any_number();
    event.flags = lrand48() % 8 ? 0 : (uint8_t)(lrand48() % TIMELINE_OPEN);
    event.detail = lrand48() % 8 ? 0 : (uint8_t)lrand48();
    return event;
}

static void add(struct model *model, struct timeline_event event)
{
    struct entry entry = {.event = event};
    bool is_open = lrand48() % 20 == 0;
    event.flags |= is_open ? TIMELINE_OPEN : 0;
    if (model->slots.count && lrand48() % 30 == 0) {
        struct timeline_slot *slot = &model->slots.items[(size_t)lrand48() % model->slots.count];
        entry.position = timeline_log_insert(model->log, slot, &event);
        entry.place = slot->position;
        entry.order = UINT64_MAX - model->entries.count;
    } else {
        entry.place = entry.position = timeline_log_append(model->log, &event);
    }
    if (is_open)
        vector_push(&model->amendable, model->entries.count);
    vector_push(&model->entries, entry);
}

static void close_one(struct model *model)
{
    size_t *index = &model->amendable.items[(size_t)lrand48() % model->amendable.count];
    struct entry *entry = &model->entries.items[*index];
    timeline_log_set_stack(model->log, entry->position, entry->event.stack = (uint32_t)lrand48());
    timeline_log_set_duration(model->log, entry->position,
                              entry->event.duration = (uint64_t)lrand48());
    *index = model->amendable.items[--model->amendable.count];
}

static int compare_places(const void *a, const void *b)
{
    const struct entry *left = a, *right = b;
    return left->place != right->place ? COMPARE(left->place, right->place)
                                       : COMPARE(left->order, right->order);
}

static void fill(struct model *model, struct workers *workers, size_t count, unsigned state_percent)
{
    *model = (struct model){.log = timeline_log_new_apart(workers), .time = UINT64_C(1) << 40};
    while (model->entries.count < count) {
        add(model, any_event(model, state_percent));
        if (lrand48() % 500 == 0)
            vector_push(&model->slots, timeline_log_slot(model->log));
        if (model->amendable.count && lrand48() % 25 == 0)
            close_one(model);
    }
    vector_sort(&model->entries, compare_places);
}

static void model_free(struct model *model)
{
    timeline_log_free(model->log);
    vector_free(&model->entries);
    vector_free(&model->amendable);
    vector_free(&model->slots);
}

static void skip_unselected(struct model *model)
{
    const struct log_selection *selection = &model->selection;
    for (; model->next < model->entries.count; model->next++) {
        const struct timeline_event *event = &model->entries.items[model->next].event;
        uint64_t start = event->time - (timeline_event_looks_back(event) ? event->duration : 0);
        if (log_class_of(event) & selection->classes && start <= selection->until &&
            start + event->duration >= selection->from &&
            (log_class_of(event) != LOG_CALLS || event->duration >= selection->min_call))
            return;
    }
}

static void check_events(struct timeline_sink *sink, const struct timeline_event *events,
                         size_t count)
{
    struct model *model = (struct model *)sink;
    for (size_t i = 0; i < count; i++, model->next++) {
        skip_unselected(model);
        assert_true(model->next < model->entries.count);
        assert_memory_equal(&events[i], &model->entries.items[model->next].event, sizeof *events);
    }
}

static void expect_reading(struct model *model, struct log_selection selection)
{
    model->sink.events = check_events;
    model->selection = selection;
    model->next = 0;
    log_play(model->log, selection, &model->sink);
    skip_unselected(model);
    assert_int_equal(model->next, model->entries.count);
}

static void any_part_reads_back_in_order(void **state)
{
    (void)state;
    struct workers *workers = workers_new(3);
    for (long seed = 1; seed <= 4; seed++) {
        srand48(seed);
        struct model model;
        struct error error;
        fill(&model, seed % 2 ? workers : NULL, 60000, 20);
        assert_true(timeline_log_seal(model.log, &error));
        expect_reading(&model, log_all(LOG_EVERYTHING));
        for (int i = 0; i < 10; i++) {
            uint64_t from = model.time - (uint64_t)lrand48() % 3000000;
            expect_reading(&model,
                           (struct log_selection){(unsigned)lrand48() % 32, from,
                                                  from + (uint64_t)lrand48() % 100000,
                                                  .min_call = (uint64_t)lrand48() % 3 * 500});
        }
        model_free(&model);
    }
    workers_free(workers);
}

enum {
    MORE_THAN_MEMORY_HOLDS = 1200000
};

static void held_events_can_be_amended_in_a_scratch_file(void **state)
{
    (void)state;
    struct model model;
    struct error error;
    fill(&model, NULL, MORE_THAN_MEMORY_HOLDS, 100);
    assert_true(timeline_log_seal(model.log, &error));
    expect_reading(&model, log_all(LOG_EVERYTHING));
    model_free(&model);
}

static void a_failed_scratch_file_is_reported(void **state)
{
    (void)state;
    setenv("TMPDIR", "/nonexistent", 1);
    struct timeline_log *log = timeline_log_new_apart(NULL);
    for (size_t i = 0; i < MORE_THAN_MEMORY_HOLDS; i++)
        timeline_log_append(log, &(struct timeline_event){.kind = TIMELINE_NOTE});
    struct error error;
    assert_false(timeline_log_seal(log, &error));
    assert_non_null(strstr(error.message, "/nonexistent"));
    timeline_log_free(log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_part_reads_back_in_order),
        cmocka_unit_test(held_events_can_be_amended_in_a_scratch_file),
        cmocka_unit_test(a_failed_scratch_file_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
