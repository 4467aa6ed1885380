/* Exports a timeline that is written out on standard input, so that tests can reach histories that
 * no recording at hand has.
 *
 * usage: export_script [-j JOBS] [-g EVENTS_IN_A_GENERATION] [-r REGIONS] FILE...
 *
 * Each line is TIME KIND TRACK [KEY=VALUE]... A track is T (thread), G (goroutine), C (core),
 * K (task) or R (runtime), its id, and perhaps @PID. In a value, + is a space and %XX a byte. */
#include "base/fatal.h"
#include "base/memory.h"
#include "decode/processes.h"
#include "export/exporter.h"
#include "export/names.h"

#include <stdio.h>
#include <unistd.h>

struct script {
    struct timeline *timeline;
    struct map tracks;
    VECTOR(struct timeline_event) events;
};

static unsigned place_in(const char *words, const char *word)
{
    unsigned place = 0;
    for (size_t length; *words; words += length + (words[length] == ' '), place++) {
        length = strcspn(words, " ");
        if (strlen(word) == length && strncmp(words, word, length) == 0)
            return place;
    }
    BUG("unknown word '%s'", word);
}

static char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (*from == '%') {
            *to++ = (char)strtoul((char[]){from[1], from[2], 0}, NULL, 16);
            from += 2;
        } else {
            *to++ = *from == '+' ? ' ' : *from;
        }
    }
    *to = 0;
    return text;
}

static uint32_t track_named(struct script *script, const char *name)
{
    char *rest;
    struct track track = {.kind = place_in("T G C K R", (char[]){*name, 0}),
                          .id = strtoull(name + 1, &rest, 10),
                          .preexisting = true};
    track.pid = *rest ? (int32_t)strtol(rest + 1, NULL, 10) : 100;
    track.process_name = string_table_intern(&script->timeline->strings, "program");
    uint64_t scope = (uint64_t)track.pid << 8 | track.kind;
    if (!map_get(&script->tracks, track.id, scope))
        map_set(&script->tracks, track.id, scope, timeline_add_track(script->timeline, track));
    return (uint32_t)map_get(&script->tracks, track.id, scope);
}

/* Outermost first, with commas between. */
static uint32_t stack_named(struct timeline *timeline, char *names)
{
    struct stack_node node = {.file = string_table_intern(&timeline->strings, "main.go")};
    while (names) {
        node.function = functions_of_name(timeline->functions, strsep(&names, ","));
        node.line++;
        node.caller = stack_table_intern(&timeline->stacks, node);
    }
    return node.caller;
}

static void set_field(struct script *script, struct timeline_event *event, const char *key,
                      char *value)
{
    struct timeline *timeline = script->timeline;
    static const char certainties[] = "exact certain guessed";
    struct track *track = &timeline->tracks.items[event->track];
    if (strcmp(key, "on") == 0)
        event->thread = track_named(script, value);
    else if (strcmp(key, "by") == 0)
        event->other = track_named(script, value);
    else if (strcmp(key, "name") == 0 && event->kind == TIMELINE_ENTER)
        event->name = functions_of_name(timeline->functions, value);
    else if (strcmp(key, "name") == 0)
        event->name = string_table_intern(&timeline->strings, value);
    else if (strcmp(key, "text") == 0)
        event->other = string_table_intern(&timeline->strings, value);
    else if (strcmp(key, "stack") == 0)
        event->stack = stack_named(timeline, value);
    else if (strcmp(key, "value") == 0)
        event->value = strtoull(value, NULL, 10);
    else if (strcmp(key, "for") == 0)
        event->duration = strtoull(value, NULL, 10);
    else if (strcmp(key, "link") == 0)
        event->certainty = (uint8_t)place_in(certainties, value);
    else if (strcmp(key, "range") == 0)
        event->detail = (uint8_t)place_in("gc pause task assist region syscall", value);
    else if (strcmp(key, "state") == 0)
        event->detail = (uint8_t)place_in("running sleeping preempted woken exited", value);
    else if (strcmp(key, "flag") == 0)
        event->flags |= 1 << place_in("unseen lost fault thinned", value);
    else if (strcmp(key, "identity") == 0)
        track->identity = place_in(certainties, value);
    else if (strcmp(key, "title") == 0)
        track->name = string_table_intern(&timeline->strings, value);
    else
        BUG("unknown key '%s'", key);
}

static void read_line(struct script *script, char *line)
{
    char *time = strtok(line, " \n"), *kind = strtok(NULL, " \n"), *track = strtok(NULL, " \n");
    if (!track || *time == '#')
        return;
    struct timeline_event event = {
        .time = strtoull(time, NULL, 10),
        .kind =
            (uint8_t)place_in("enter leave gap create start stop block wake syscall return exit "
                              "unseen take drop thread begin end note counter",
                              kind),
        .track = track_named(script, track),
    };
    for (char *word; (word = strtok(NULL, " \n"));) {
        const char *key = strsep(&word, "=");
        if (word)
            set_field(script, &event, key, unescape(word));
    }
    if (event.kind == TIMELINE_GO_CREATE)
        script->timeline->tracks.items[event.track].preexisting = false;
    script->timeline->end = GREATER(script->timeline->end, event.time);
    vector_push(&script->events, event);
}

/* A state lasts until its track's next. */
static void set_durations(struct script *script)
{
    uint64_t *ends = xcalloc(script->timeline->tracks.count, sizeof *ends);
    for (size_t i = script->events.count; i--;) {
        struct timeline_event *event = &script->events.items[i];
        if (!is_goroutine_state(event) && event->kind != TIMELINE_THREAD_STATE)
            continue;
        uint64_t end = ends[event->track] ? ends[event->track] : script->timeline->end;
        event->duration = end - LESSER(event->time, end);
        ends[event->track] = event->time;
    }
    free(ends);
}

static bool export_to(const char *path, const struct script *script,
                      const struct export_settings *settings, struct workers *workers,
                      struct error *error)
{
    const struct export_format *format = export_format_of_path(path);
    struct output *output = output_open(path, 0666, error);
    if (!output)
        return false;
    struct stream stream;
    stream_open(&stream, output, export_encoding(format, path), workers);
    struct buffer summary = {0};
    bool finished = true;
    if (format->write_tree) {
        struct call_tree tree;
        call_tree_begin(&tree, script->timeline, settings->plan,
                        (struct call_tree_options){.merges_tracks = format->has_only_sums});
        tree.sink.events(&tree.sink, script->events.items, script->events.count);
        call_tree_finish(&tree);
        format->write_tree(settings, &tree, &stream, &summary);
        call_tree_free(&tree);
    } else {
        struct exporter *exporter = format->open(settings, &stream);
        exporter->sink.events(&exporter->sink, script->events.items, script->events.count);
        finished = exporter->finish(exporter, &summary, error);
    }
    stream_close(&stream);
    printf("%s: %s\n", path, buffer_string(&summary));
    buffer_free(&summary);
    return output_commit(output, error) && finished;
}

int main(int argc, char **argv)
{
    struct recording recording = {.source = SOURCE_PT, .processes = processes_new()};
    processes_seal_placed(recording.processes);
    processes_seal(recording.processes);
    struct script script = {.timeline = timeline_new(&recording, NULL)};
    struct warnings warnings = {0};
    struct view_plan plan = {0};
    struct export_settings settings = {script.timeline, &plan, .warnings = &warnings};
    struct pattern regions = {.functions = script.timeline->functions};
    unsigned jobs = 1;
    for (int letter; (letter = getopt(argc, argv, "j:g:r:")) != -1;) {
        if (letter == 'j')
            jobs = (unsigned)strtoul(optarg, NULL, 10);
        else if (letter == 'g')
            settings.generation_events = strtoull(optarg, NULL, 10);
        else
            regions.text = optarg;
    }
    settings.regions = regions.text ? &regions : NULL;

    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;)
        read_line(&script, line);
    free(line);
    set_durations(&script);
    timeline_add_caveat(script.timeline, "made from a script");
    plan.until = script.timeline->end;
    plan.selected = xcalloc(script.timeline->tracks.count, sizeof *plan.selected);
    for (size_t i = 1; i < script.timeline->tracks.count; i++)
        plan.selected[i] = true;
    struct workers *workers = workers_new(jobs);

    struct error error;
    bool exported = true;
    for (int i = optind; i < argc && exported; i++)
        exported = export_to(argv[i], &script, &settings, workers, &error);
    workers_free(workers);
    free(plan.selected);
    if (!exported)
        fprintf(stderr, "%s\n", error.message);
    VECTOR_EACH (warning, &warnings.list)
        fprintf(stderr, "warning: %s\n", warning->message);
    warnings_free(&warnings);
    pattern_free(&regions);
    vector_free(&script.events);
    map_free(&script.tracks);
    timeline_free(script.timeline);
    processes_free(recording.processes);
    return !exported;
}
