#include "decode/perfdata/aux_samples.h"

#include "base/memory.h"

/* An entry of an ID_INDEX record. perf does not put the CPU in these samples, so only the ID of a
 * sample's event tells whose ring it copied. */
struct ring_of_id {
    uint64_t id, index, cpu, tid;
};

struct window_reader {
    struct aux_streams *streams;
    struct map entries; /* from an ID to its entry's bytes */
    uint64_t windows, strays;
};

bool aux_samples_are_recorded(const struct perfdata *perfdata)
{
    VECTOR_EACH (event, &perfdata->events)
        if (event->attr.sample_type & PERF_SAMPLE_AUX)
            return true;
    return false;
}

static void read_id_index(struct window_reader *reader, struct cursor body)
{
    struct ring_of_id ring;
    for (uint64_t count = cursor_u64(&body); count && body.left >= sizeof ring; count--) {
        const uint8_t *entry = cursor_bytes(&body, sizeof ring);
        memcpy(&ring, entry, sizeof ring);
        map_set_pointer(&reader->entries, ring.id, 0, entry);
    }
}

/* It gives the top byte of the counter, which TSC packets lack. */
static uint64_t counter_at(const struct time_conversion *conversion, uint64_t time)
{
    if (!conversion->mult || !time)
        return 0;
    return (time - conversion->zero) / conversion->mult << (conversion->shift & 63);
}

static void add_window(struct window_reader *reader, const struct perf_sample *sample)
{
    const void *entry = map_get_pointer(&reader->entries, sample->id, 0);
    if (!entry) {
        reader->strays++;
        return;
    }
    struct ring_of_id ring;
    memcpy(&ring, entry, sizeof ring);
    struct perf_auxtrace_record snapshot = {
        .size = sample->aux.left,
        .reference = counter_at(&reader->streams->recording->conversion, sample->time),
        .index = (uint32_t)ring.index,
        .tid = (uint32_t)ring.tid,
        .cpu = (uint32_t)ring.cpu,
    };
    struct cursor body = cursor_from(cursor_of(&snapshot, sizeof snapshot), sizeof snapshot.header);
    aux_streams_add_trace(reader->streams,
                          &(struct perf_record){.body = body, .payload = sample->aux});
    reader->windows++;
}

static void describe(const struct window_reader *reader, struct warnings *warnings)
{
    struct recording *recording = reader->streams->recording;
    if (reader->strays)
        warnings_add(warnings, "use the file that perf record wrote",
                     "%s: samples whose trace is left out, since no ID_INDEX record gives their "
                     "CPU or thread: %s",
                     recording->name, text_count(reader->strays).text);
    char *caveat = xasprintf("the trace is a short window before each of %s samples, and the gaps "
                             "between were never recorded; --event NAME shows the samples instead",
                             text_count(reader->windows).text);
    recording_add_caveat(recording, caveat);
    free(caveat);
}

void aux_samples_add(struct aux_streams *streams, struct warnings *warnings)
{
    const struct perfdata *perfdata = streams->recording->perfdata;
    struct window_reader reader = {.streams = streams};
    struct perf_record record;
    struct perf_sample sample;
    for (struct record_iterator at = {.perfdata = perfdata}; record_next(&at, &record);)
        if (record.type == PERF_USER_ID_INDEX)
            read_id_index(&reader, record.body);
        else if (record.type == PERF_RECORD_SAMPLE && record_sample(perfdata, &record, &sample) &&
                 sample.aux.left)
            add_window(&reader, &sample);
    /* Threads run on after their last sample. */
    VECTOR_EACH (stream, &streams->recording->streams)
        stream->ends_in_hole = true;
    describe(&reader, warnings);
    map_free(&reader.entries);
}
