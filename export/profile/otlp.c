/* OpenTelemetry's ProfilesData: a profile for each type of value, and one dictionary. Entry 0 of
 * each of its tables is empty, so the numbers of a struct profile are its indices. */
#include "base/memory.h"
#include "export/names.h"
#include "export/profile/pprof_fields.h"
#include "export/profile/profile.h"

/* Field numbers of opentelemetry.proto.profiles.v1development, by message. */
enum {
    DATA_RESOURCE_PROFILES = 1,
    DATA_DICTIONARY = 2,
    RESOURCE_SCOPE_PROFILES = 2,
    SCOPE_PROFILES_SCOPE = 1,
    SCOPE_PROFILES_PROFILE = 2,
    SCOPE_NAME = 1,

    OTLP_SAMPLE_TYPE = 1,
    OTLP_SAMPLE = 2,
    OTLP_DATE = 3,
    OTLP_DURATION = 4,
    OTLP_ATTRIBUTES = 11,
    OTLP_SAMPLE_STACK = 1,
    OTLP_SAMPLE_ATTRIBUTES = 2,
    OTLP_SAMPLE_VALUES = 4,

    DICTIONARY_MAPPING = 1,
    DICTIONARY_LOCATION = 2,
    DICTIONARY_FUNCTION = 3,
    DICTIONARY_LINK = 4,
    DICTIONARY_STRING = 5,
    DICTIONARY_ATTRIBUTE = 6,
    DICTIONARY_STACK = 7,
    OTLP_LOCATION_LINE = 3,
    OTLP_FUNCTION_NAME = 1,
    OTLP_FUNCTION_FILE = 3,
    OTLP_FUNCTION_START_LINE = 4,
    STACK_LOCATIONS = 1,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    ANY_STRING = 1,
    ANY_ARRAY = 5,
    ARRAY_VALUE = 1,
};

struct otlp {
    struct profile profile;
    struct buffer *out;
    struct map attribute_ids, stack_ids;
    VECTOR(struct string_pair) attributes; /* a value of 0 under `comment_key` is the comments */
    VECTOR(uint32_t) stacks;               /* that samples use */
    uint32_t comment_key;
};

static uint64_t attribute_of(struct otlp *otlp, struct string_pair label)
{
    if (!map_get(&otlp->attribute_ids, label.first, label.second)) {
        vector_push(&otlp->attributes, label);
        map_set(&otlp->attribute_ids, label.first, label.second, otlp->attributes.count);
    }
    return map_get(&otlp->attribute_ids, label.first, label.second);
}

static void put_sample(struct otlp *otlp, const struct profile_sample *sample, uint64_t value)
{
    struct buffer *out = otlp->out;
    if (!map_get(&otlp->stack_ids, sample->stack, 0)) {
        vector_push(&otlp->stacks, sample->stack);
        map_set(&otlp->stack_ids, sample->stack, 0, otlp->stacks.count);
    }
    size_t message = protobuf_begin(out, OTLP_SAMPLE);
    protobuf_number(out, OTLP_SAMPLE_STACK, map_get(&otlp->stack_ids, sample->stack, 0));
    size_t list = protobuf_begin(out, OTLP_SAMPLE_ATTRIBUTES);
    for (size_t i = 0; i < sample->label_count; i++)
        buffer_varint(out, attribute_of(otlp, otlp->profile.labels.items[sample->first_label + i]));
    if (sample->type)
        buffer_varint(
            out, attribute_of(otlp, (struct string_pair){otlp->profile.type_key, sample->type}));
    protobuf_end(out, list);
    list = protobuf_begin(out, OTLP_SAMPLE_VALUES);
    buffer_varint(out, value);
    protobuf_end(out, list);
    protobuf_end(out, message);
}

static void put_profile(struct otlp *otlp, enum profile_value value)
{
    const struct profile *profile = &otlp->profile;
    struct buffer *out = otlp->out;
    size_t message = protobuf_begin(out, SCOPE_PROFILES_PROFILE);
    struct string_pair type = profile->value_types.items[value];
    pprof_put_pair(out, OTLP_SAMPLE_TYPE, type.first, type.second);
    VECTOR_EACH (sample, &profile->samples)
        if (sample->values[value])
            put_sample(otlp, sample, sample->values[value]);
    protobuf_fixed64(out, OTLP_DATE, profile->date);
    protobuf_number(out, OTLP_DURATION, profile->duration);
    if (profile->comments.count)
        protobuf_number(out, OTLP_ATTRIBUTES,
                        attribute_of(otlp, (struct string_pair){otlp->comment_key, 0}));
    protobuf_end(out, message);
}

/* Tools show the first by default. */
static void put_profiles(struct otlp *otlp)
{
    struct buffer *out = otlp->out;
    size_t resource = protobuf_begin(out, DATA_RESOURCE_PROFILES);
    size_t profiles = protobuf_begin(out, RESOURCE_SCOPE_PROFILES);
    size_t scope = protobuf_begin(out, SCOPE_PROFILES_SCOPE);
    protobuf_text(out, SCOPE_NAME, "backtrail");
    protobuf_end(out, scope);
    put_profile(otlp, VALUE_COST);
    for (enum profile_value value = 0; value < otlp->profile.value_types.count; value++)
        if (value != VALUE_COST)
            put_profile(otlp, value);
    protobuf_end(out, profiles);
    protobuf_end(out, resource);
}

static void put_attribute(struct otlp *otlp, struct string_pair attribute)
{
    const struct string_table *strings = &otlp->profile.strings;
    struct buffer *out = otlp->out;
    size_t message = protobuf_begin(out, DICTIONARY_ATTRIBUTE);
    protobuf_number(out, ATTRIBUTE_KEY, attribute.first);
    size_t value = protobuf_begin(out, ATTRIBUTE_VALUE);
    if (attribute.first != otlp->comment_key || attribute.second) {
        protobuf_text(out, ANY_STRING, string_table_text(strings, attribute.second));
    } else {
        size_t array = protobuf_begin(out, ANY_ARRAY);
        VECTOR_EACH (comment, &otlp->profile.comments) {
            size_t item = protobuf_begin(out, ARRAY_VALUE);
            protobuf_text(out, ANY_STRING, string_table_text(strings, *comment));
            protobuf_end(out, item);
        }
        protobuf_end(out, array);
    }
    protobuf_end(out, value);
    protobuf_end(out, message);
}

static void put_dictionary(struct otlp *otlp)
{
    const struct profile *profile = &otlp->profile;
    struct buffer *out = otlp->out;
    size_t dictionary = protobuf_begin(out, DATA_DICTIONARY);
    for (unsigned table = DICTIONARY_MAPPING; table <= DICTIONARY_STACK; table++)
        protobuf_text(out, table, "");
    VECTOR_EACH (location, &profile->locations) {
        size_t message = protobuf_begin(out, DICTIONARY_LOCATION);
        pprof_put_pair(out, OTLP_LOCATION_LINE, location->function, location->line);
        protobuf_end(out, message);
    }
    VECTOR_EACH (function, &profile->functions) {
        size_t message = protobuf_begin(out, DICTIONARY_FUNCTION);
        protobuf_number(out, OTLP_FUNCTION_NAME, function->name);
        protobuf_number(out, OTLP_FUNCTION_FILE, function->file);
        protobuf_number(out, OTLP_FUNCTION_START_LINE, function->start_line);
        protobuf_end(out, message);
    }
    for (uint32_t string = 1; string <= profile->strings.texts.count; string++)
        protobuf_text(out, DICTIONARY_STRING, string_table_text(&profile->strings, string));
    VECTOR_EACH (attribute, &otlp->attributes)
        put_attribute(otlp, *attribute);
    VECTOR_EACH (stack, &otlp->stacks) {
        size_t message = protobuf_begin(out, DICTIONARY_STACK);
        profile_put_stack(out, STACK_LOCATIONS, profile, *stack);
        protobuf_end(out, message);
    }
    protobuf_end(out, dictionary);
}

void otlp_write(const struct export_settings *settings, const struct call_tree *tree,
                struct stream *stream, struct buffer *summary)
{
    struct otlp otlp = {.out = &stream->chunk};
    profile_make(&otlp.profile, settings, tree);
    otlp.comment_key = string_table_intern(&otlp.profile.strings, "pprof.profile.comment");
    put_profiles(&otlp);
    stream_flush_if_full(stream);
    put_dictionary(&otlp);
    buffer_text(summary, counted(otlp.stacks.count, "stack").text);
    profile_free(&otlp.profile);
    map_free(&otlp.attribute_ids);
    map_free(&otlp.stack_ids);
    vector_free(&otlp.attributes);
    vector_free(&otlp.stacks);
}
