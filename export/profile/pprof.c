/* The profile format of `go tool pprof`. */
#include "export/names.h"
#include "export/profile/pprof_fields.h"
#include "export/profile/profile.h"

static void put_sample(struct buffer *out, const struct profile *profile,
                       const struct profile_sample *sample)
{
    size_t message = protobuf_begin(out, PROFILE_SAMPLE);
    profile_put_stack(out, SAMPLE_LOCATIONS, profile, sample->stack);
    size_t list = protobuf_begin(out, SAMPLE_VALUES);
    for (size_t i = 0; i < profile->value_types.count; i++)
        buffer_varint(out, sample->values[i]);
    protobuf_end(out, list);
    const struct string_pair *labels = profile->labels.items + sample->first_label;
    for (size_t i = 0; i < sample->label_count; i++)
        pprof_put_pair(out, SAMPLE_LABEL, labels[i].first, labels[i].second);
    if (sample->type)
        pprof_put_pair(out, SAMPLE_LABEL, profile->type_key, sample->type);
    protobuf_end(out, message);
}

static void put_description(struct buffer *out, const struct profile *profile)
{
    VECTOR_EACH (type, &profile->value_types)
        pprof_put_pair(out, PROFILE_SAMPLE_TYPE, type->first, type->second);
    protobuf_number(out, PROFILE_DEFAULT_TYPE, profile->value_types.items[VALUE_COST].first);
    if (profile->date)
        protobuf_number(out, PROFILE_DATE, profile->date);
    if (profile->duration)
        protobuf_number(out, PROFILE_DURATION, profile->duration);
    pprof_put_mapping(out);
    VECTOR_EACH (comment, &profile->comments)
        protobuf_number(out, PROFILE_COMMENT, *comment);
}

void pprof_write(const struct export_settings *settings, const struct call_tree *tree,
                 struct stream *stream, struct buffer *summary)
{
    struct profile profile;
    profile_make(&profile, settings, tree);
    struct buffer *out = &stream->chunk;
    put_description(out, &profile);
    uint64_t id = 0;
    VECTOR_EACH (function, &profile.functions)
        pprof_put_function(out, ++id, function->name, function->file, function->start_line);
    id = 0;
    VECTOR_EACH (location, &profile.locations)
        pprof_put_location(out, ++id, location->function, location->line);
    VECTOR_EACH (sample, &profile.samples) {
        put_sample(out, &profile, sample);
        stream_flush_if_full(stream);
    }
    for (uint32_t string = 0; string <= profile.strings.texts.count; string++)
        protobuf_text(out, PROFILE_STRING, string_table_text(&profile.strings, string));
    buffer_text(summary, counted(profile.samples.count, "stack").text);
    profile_free(&profile);
}
